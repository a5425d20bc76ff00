"""Messages out of files: single messages, mbox, Maildir, and what mail clients export.

Contract: a file that cannot be read yields a `Skipped`, and the rest carry on. Memory is bounded,
since only the start of each message is kept.
"""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain
from typing import BinaryIO, Final, NamedTuple, cast

from mailfilter.message.folders import NOT_WANTED_MAIL, name_on_disk, role_by_name
from mailfilter.message.framing import READ_LIMIT, normalise
from mailfilter.message.mbox import (
    BLOCK_BYTES,
    gmail_labels,
    is_deleted,
    split_mbox,
    starts_like_mbox,
)

STANDARD_INPUT: Final = "-"

_GZIP_MAGIC: Final = b"\x1f\x8b"
_USUAL_HEADER: Final = (
    rb"(?:received|return-path|from|to|subject|date|message-id|mime-version|content-type)[ \t]*+:"
)
_MAIL_START: Final = re.compile(
    rb"(?:[!-9;-~]++[ \t]*+:.*+\n(?:.++\n)*?)??%b"
    # After a stray first line it takes two headers to tell mail from other text.
    rb"|(?:.++\n){1,9}?%b.*+\n(?:.++\n){0,30}?%b" % ((_USUAL_HEADER,) * 3),
    re.I,
)
# What servers and mail programs keep beside the mail, and Maildir files that are flagged Trashed.
_NOT_MAIL_FILE: Final = re.compile(
    r"\..*|dovecot[.-].*|courier\w+|subscriptions|maildirfolder|maildirsize|table_of_contents"
    r"|cyrus\..*|thumbs\.db|desktop\.ini|.*\.(?:msf|plist|dat|emlxpart|lock)|.*:2,[A-Z]*T[a-z]*",
    re.I,
)
_TEXT_HEADER: Final = b"Content-Type: text/plain; charset=utf-8\n\n"


class Accept(Enum):
    """What a command takes for a message."""

    MAIL = auto()
    WANTED_MAIL = auto()
    """Mail outside the Junk, Trash, Sent and Drafts of the folder or export that was named."""
    MAIL_OR_TEXT = auto()
    """Plain text too, if the file was named or is called `.txt`."""
    ANY_TEXT = auto()
    ONE_OF_ANYTHING = auto()
    """The file is one message or one text, whatever it looks like."""


class File(NamedTuple):
    path: str
    accept: Accept
    named: bool
    """By the user, rather than found in a folder."""


class Mail(NamedTuple):
    name: str
    raw: bytes


class Skipped(NamedTuple):
    name: str
    reason: str
    is_error: bool
    """The file could not be read at all, as opposed to holding no mail."""


def find_files(paths: Iterable[str], accept: Accept) -> list[File | Skipped]:
    found: list[File | Skipped] = []
    for path in paths:
        if os.path.isdir(path):
            found += _walk(path, accept)
        else:
            found.append(File(path, accept, named=True))
    return found


def read_file(file: File) -> Iterator[Mail | Skipped]:
    try:
        if file.path == STANDARD_INPUT:
            yield from _read_stream(sys.stdin.buffer, file)
            while sys.stdin.buffer.read(BLOCK_BYTES):  # or the writer gets a broken pipe
                pass
        else:
            with open(file.path, "rb") as stream:
                yield from _read_stream(stream, file)
    except (OSError, EOFError, zlib.error) as error:
        yield Skipped(file.path, getattr(error, "strerror", None) or str(error), is_error=True)


def as_message(raw: bytes) -> bytes:
    """A message as it is, and anything else as the body of one, read as UTF-8."""
    return raw if _is_mail(raw) else _TEXT_HEADER + raw.removeprefix(b"\xef\xbb\xbf")


def _walk(folder: str, accept: Accept) -> Iterator[File | Skipped]:
    try:
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except OSError as error:
        yield Skipped(folder, str(error.strerror), is_error=True)
        return
    in_maildir = any(entry.name == "cur" for entry in entries)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            hidden = entry.name.startswith(".") and not os.path.isdir(f"{entry.path}/cur")
            if hidden or (in_maildir and entry.name == "tmp"):
                continue
        elif not entry.is_file() or _NOT_MAIL_FILE.fullmatch(entry.name):
            continue
        if accept is Accept.WANTED_MAIL and _is_unwanted_folder(entry):
            yield Skipped(entry.path, "not a folder of wanted mail", is_error=False)
        elif entry.is_dir():
            yield from _walk(entry.path, accept)
        else:
            yield File(entry.path, accept, named=False)


def _is_unwanted_folder(entry: os.DirEntry[str]) -> bool:
    names = name_on_disk(entry.name).split(".")
    # A number or "eml" marks a single message, whatever else its name says.
    is_message = not entry.is_dir() and (names[-1] in ("eml", "txt") or names[-1].isdigit())
    return not is_message and _any_unwanted(names)


def _any_unwanted(folder_names: Iterable[str]) -> bool:
    return any(role_by_name(name) in NOT_WANTED_MAIL for name in folder_names)


def _read_stream(stream: BinaryIO, file: File) -> Iterator[Mail | Skipped]:
    if cast("gzip.GzipFile", stream).peek(2).startswith(_GZIP_MAGIC):
        stream = cast(BinaryIO, gzip.GzipFile(fileobj=stream))
    start = stream.read(READ_LIMIT)
    if file.path.endswith(".emlx"):  # Apple Mail's: a length, the message, and then its flags
        length, _, rest = start.partition(b"\n")
        start = rest[: int(length)] if length.strip().isdigit() else rest
    if file.accept is Accept.ONE_OF_ANYTHING:
        yield Mail(file.path, as_message(start))
    elif starts_like_mbox(start) and not _is_in_maildir(file.path) and _is_mail(start):
        yield from _read_mbox(split_mbox(start, stream), file)
    else:
        yield _single(start, file)


def _read_mbox(messages: Iterator[bytes], file: File) -> Iterator[Mail | Skipped]:
    """Several messages are numbered. A lone one goes by the file's name, as other files do."""
    first, second = next(messages), next(messages, None)
    if second is None:
        reason = _reason_to_skip(first, file.accept)
        yield Skipped(file.path, reason, is_error=False) if reason else Mail(file.path, first)
        return
    for number, raw in enumerate(chain((first, second), messages), 1):
        if not _reason_to_skip(raw, file.accept):
            yield Mail(f"{file.path}:{number}", raw)


def _is_in_maildir(path: str) -> bool:
    folder = os.path.dirname(path)
    # Any folder may be called `new`, and hold mbox files.
    is_named_so = os.path.basename(folder) in ("cur", "new")
    return is_named_so and os.path.isdir(os.path.join(folder, os.pardir, "cur"))


def _reason_to_skip(raw: bytes, accept: Accept) -> str | None:
    if is_deleted(raw):
        return "it is marked as deleted"
    if accept is Accept.WANTED_MAIL and _any_unwanted(gmail_labels(raw)):
        return "it is labelled as unwanted mail"
    return None


def _is_mail(raw: bytes) -> bool:
    # Most mail passes as it is, which saves copying it.
    return _MAIL_START.match(raw) is not None or _MAIL_START.match(normalise(raw)) is not None


def _single(raw: bytes, file: File) -> Mail | Skipped:
    if _is_mail(raw):
        return Mail(file.path, raw)
    if not raw.strip():
        return Skipped(file.path, "it is empty", is_error=False)
    text = raw.decode(errors="replace")
    if "\0" in text or text.count("\ufffd") > len(text) // 10:
        return Skipped(file.path, "it is neither a message nor UTF-8 text", is_error=False)
    looks_meant = file.named or file.path.endswith(".txt")
    if file.accept is Accept.ANY_TEXT or (file.accept is Accept.MAIL_OR_TEXT and looks_meant):
        return Mail(file.path, as_message(raw))
    return Skipped(file.path, "it is not a message: it has no mail headers", is_error=False)
