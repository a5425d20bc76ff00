"""Messages made to exhaust a parser, by name."""

_HEAD = b"From: a@b.example\nSubject: x\n"
_HTML = _HEAD + b"Content-Type: text/html; charset=utf-8\n\n"
_TEXT = _HEAD + b"Content-Type: text/plain; charset=utf-8\n\n"


def _nested(levels, header=b"multipart/mixed"):
    return (
        _HEAD
        + b"".join(
            b"Content-Type: %s; boundary=%x.\n\n--%x.\n" % (header, n, n) for n in range(levels)
        )
        + b"\nhi"
    )


HOSTILE = {
    "50 MB": lambda: _TEXT + (b"word " * 15 + b"\n") * 660_000,
    "10,000 parts": lambda: (
        _HEAD + b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nx\n" * 10_000
    ),
    "1,000 levels of MIME": lambda: _nested(1000),
    "100,000 levels of MIME": lambda: _nested(100_000),
    "disguised levels of MIME": lambda: _nested(100_000, b"=?ascii?q?multi=70art/mixed?="),
    "nested messages": lambda: _HEAD + b"Content-Type: message/rfc822\n\n" * 100_000,
    "100,000 levels of HTML": lambda: _HTML + b"<div>" * 100_000,
    "nested hidden HTML": lambda: _HTML + b'<div style="color:#fff;font-size:0">word ' * 10_000,
    "nested pale HTML": lambda: _HTML + b'<div style="color:#fff">word ' * 10_000,
    "reopened formatting": lambda: (
        _HTML + b"<p>" + b"".join(b"<b a=%d>" % n for n in range(2400)) + b"<p>x" * 2400
    ),
    "reopened attributes": lambda: _HTML + b"<p><a href=" + b"x" * 200_000 + b">" + b"<p>x" * 4900,
    "reopened long styles": lambda: (
        _HTML
        + b"<p>"
        + b"".join(b'<b style="%d%s">' % (n, b"x" * 1000) for n in range(240))
        + b"<p>x" * 250
    ),
    "50,000 attributes": lambda: (
        _HTML + b"<p " + b" ".join(b"a%x" % n for n in range(50_000)) + b">"
    ),
    "a huge style sheet": lambda: _HTML + b"<style>" + b"@media " * 20_000 + b"a{" * 50_000,
    "100,000 headers": lambda: _HEAD + b"".join(b"X-%d: y\n" % n for n in range(100_000)) + b"\nhi",
    "a 10 MB line": lambda: _TEXT + b"x" * 10_000_000,
    "a 10 MB header": lambda: b"Subject: " + b"*" * 10_000_000 + b"\n\nhi",
    "nested comments": lambda: b"From: " + b"(" * 60_000 + b"\nTo: " + b"a:" * 2000 + b"\n\nhi",
    "encoded words": lambda: b"Subject: " + b"=?a?q?" * 10_000 + b"\n\nhi",
    "a long address": lambda: b"From: " + b"a" * 30_000 + b"\nTo: " + b"<a@" * 10_000 + b"\n\nhi",
    "links": lambda: _TEXT + b"://" * 80_000,
    "quoting": lambda: _TEXT + b">From \n" + b">" * 250_000,
    "NUL bytes": lambda: b"Subject: \0\0\nFrom: \0@\0\n\n" + b"\0" * 100_000,
    "false charsets": lambda: (
        b"Subject: =?utf-16?b?2AA=?=\nContent-Type: text/html; charset=utf-16\n\n\xff\xfe\xd8" * 9
    ),
    "expanding letters": lambda: _TEXT + "\ufdfa\u0430a".encode() * 50_000,
    "terminal escapes": lambda: b"Subject: \x1b[2J\x1b]0;x\x07\nFrom: \x1b[31m@x\n\n\x1b[0m",
}
