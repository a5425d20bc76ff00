"""Bytes to text, in bodies and in headers."""

import re
from email.errors import HeaderParseError
from email.header import decode_header
from functools import lru_cache
from typing import Final

import webencodings

# Where mail programs part from the web's Encoding Standard. "" means: detect the charset.
_MAIL_CODECS: Final = {
    "": "",
    "ascii": "",
    "us-ascii": "",
    "ansi_x3.4-1968": "",
    "x-user-defined": "",
    "replacement": "",
    "cp874": "cp874",
    "cp932": "cp932",
    "cp936": "gb18030",
    "gbk": "gb18030",
    "cp949": "cp949",
    "cp950": "cp950",
    "hz-gb-2312": "hz",
    "iso-2022-jp": "iso2022_jp_ext",
    "iso-2022-jp-2": "iso2022_jp_2",
    "iso-2022-kr": "iso2022_kr",
    "utf-7": "utf-7",
    "unicode-1-1-utf-7": "utf-7",
}
_BYTE_ORDER_MARKS: Final = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")
_SURROGATE: Final = re.compile("[\ud800-\udfff]")
ENCODED_WORD: Final = re.compile(r"=\?[^?\s]*+\?[bqBQ]\?[^?]*+\?=")
_ENCODED_RUN: Final = re.compile(f"{ENCODED_WORD.pattern}(?: ?{ENCODED_WORD.pattern})*+")
_EIGHT_BIT_QUOTED: Final = {byte: f"={byte:02X}" for byte in range(128, 256)}


def to_text(data: bytes, label: str = "") -> str:
    """With no label that mail programs know, the charset is detected as Thunderbird does it."""
    codec = "" if data.startswith(_BYTE_ORDER_MARKS) else _codec(label[:40])
    if not codec and (not data.isascii() or b"\x1b" in data):
        from turbohtml.detect import detect  # slow to import, and most mail is labelled

        codec = detect(data).codec or ""
    text = data.decode(codec or "utf-8", "replace").removeprefix("\ufeff")
    return _SURROGATE.sub("\ufffd", text) if codec == "utf-7" else text


def header_text(value: str, label: str = "") -> str:
    """`value` has a character for each byte. `label` is the charset of the message's body."""
    return decode_words(unencoded_text(value, label))


def unencoded_text(value: str, label: str = "") -> str:
    """A header as text, with its encoded words still encoded."""
    if value.isascii() and "\x1b" not in value:
        return value
    # Bytes that a sloppy encoder left bare inside a word are in that word's charset.
    value = ENCODED_WORD.sub(_with_bytes_quoted, value)
    data = value.encode("latin-1", "replace")
    # Headers may be in UTF-8 whatever the body is in (RFC 6532).
    if not data.isascii() and data.decode(errors="ignore").encode() == data:
        return data.decode()
    return to_text(data, "" if "utf" in label else label)


def decode_words(text: str) -> str:
    """Undo encoded words (RFC 2047), and leave one space for each stretch of blank space."""
    text = " ".join(text.split())
    return " ".join(_ENCODED_RUN.sub(_decode_run, text).split()) if "=?" in text else text


def _with_bytes_quoted(word: re.Match[str]) -> str:
    return word[0].translate(_EIGHT_BIT_QUOTED) if "?q?" in word[0].lower() else word[0]


def _decode_run(words: re.Match[str]) -> str:
    """A run is decoded as one, because senders split characters between its words."""
    try:
        pieces = decode_header(words[0])
    except HeaderParseError:
        return words[0]
    return "".join(
        data if isinstance(data, str) else to_text(data, label or "") for data, label in pieces
    )


@lru_cache(maxsize=256)
def _codec(label: str) -> str:
    # A language may follow a star (RFC 2231).
    name = re.split(r"[\s*,(\"']", label.lower().strip("\"' \t"), maxsplit=1)[0]
    if name in _MAIL_CODECS:
        return _MAIL_CODECS[name]
    encoding = webencodings.lookup(name)
    return _MAIL_CODECS.get(encoding.name, str(encoding.codec_info.name)) if encoding else ""
