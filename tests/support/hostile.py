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


def _styled(sheet, body=b"<p>x"):
    return _HTML + b"<style>" + sheet + b"</style>" + body


def _numbered(pattern, count):
    return b"".join(pattern % n for n in range(count))


def _parts(part, count):
    return _MIXED + (b"--b\n" + part + b"\n") * count


_DEEP = b'<div class="a">x' * 4900
_MIXED = _HEAD + b"Content-Type: multipart/mixed; boundary=b\n\n"
_ATTACHED = b"Content-Type: message/rfc822\n\n"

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
    "reopened classes": lambda: _styled(
        _numbered(b"[z%d],", 2000) + b"b{top:0}",
        b"<p><b class='"
        + b"a " * 50_000
        + b"' "
        + _numbered(b"a%x ", 20_000)
        + b">"
        + b"<p>x" * 4900,
    ),
    "reopened in many parts": lambda: _parts(
        b"Content-Type: text/html\n\n<p>" + _numbered(b"<b a=%d>", 250) + b"<p>x" * 249, 10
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
    "lines under deep MIME": lambda: _nested(90) + b"\n" * 250_000 + b"x",
    "lines in nested messages": lambda: (
        _HEAD + _numbered(_ATTACHED + b"X: %d\n", 7) + _nested(90) + b"\n" * 90_000 + b"x"
    ),
    "many attached messages": lambda: _parts(_ATTACHED + b"Subject: x\n\nx", 10_000),
    "blocks of a status": lambda: _parts(
        b"Content-Type: message/delivery-status" + b"\n" * 250_000 + b"x", 1
    ),
    "many HTML parts": lambda: _parts(b"Content-Type: text/html\n\n" + b"<ul>" * 4000, 20),
    "many events": lambda: (
        _HEAD + b"Content-Type: text/calendar\n\n" + _numbered(b"SUMMARY:<b>&%d\n", 20_000)
    ),
    "parameters": lambda: _parts(b'Content-Type: a/b; c="' + b";" * 1900 + b"\n", 200),
    "repeated types": lambda: _parts(b"Content-Type: a/b; c=d\n" * 20_000, 1),
    "continued parameters": lambda: (
        _HEAD + b"Content-Type: a/b; name*=x; name*0=y; name*1*=\xff\n\nhi"
    ),
    "blank parameters": lambda: _parts(b"Content-Type: a/b; c=d" + b" " * 1900 + b"e\n", 200),
    "stray header lines": lambda: b"x\n" * 150_000 + b"Subject: x",
    "base64 padding": lambda: _HEAD + b"Content-Transfer-Encoding: base64\n\n" + b"QQ=" * 90_000,
    "charsets that are none": lambda: (
        _MIXED
        + b"".join(
            b"--b\nContent-Type: text/plain; charset=%s\n\n+2AA- \\ud800 \xff%s\n"
            % (name, b"a9" * 10_000)
            for name in (b"punycode", b"idna", b"zlib", b"unicode_escape", b"utf-7", b"\0", b"hz")
        )
    ),
    "unlabelled noise": lambda: _HEAD + b"\n" + bytes(range(128, 256)) * 3000,
    "unlabelled headers": lambda: _numbered(b"X-%d: " + b"=?x?q?=FF?= a" * 15 + b"\n", 400),
    "nested groups": lambda: b"From: " + b"a:" * 30_000 + b"\nReply-To: " + b"<" * 9000,
    "many authors": lambda: b"From: " + b"a@b " * 9000 + b"\nReply-To: " + b"a@b<c@d>" * 2000,
    "many results": lambda: _numbered(
        b"Received: from "
        + b"[1:" * 300
        + b"\nAuthentication-Results: a.b.xn--%d; dkim=pass"
        + b" header.d="
        + "é.".encode() * 200
        + b'("' * 300
        + b"\n",
        100,
    ),
    "spam tags": lambda: b"Subject: " + b"Re: [SPAM] *" * 5000 + b"\n\nhi",
    "wrapped links": lambda: _TEXT + (b"http://a.b/?u=https%3A%2F" * 40 + b" ") * 250,
    "many rules": lambda: _styled(_numbered(b".a:not(.b%d){color:red}", 7000), _DEEP),
    "many matching rules": lambda: _styled(b"*{color:red}" * 14_000, _DEEP),
    "backtracking selectors": lambda: _styled((b"p " + b"div " * 40 + b"{top:0}") * 900, _DEEP),
    "selectors in selectors": lambda: _styled(
        b"div:has(div:has(div p)),:is(p div div div div),:not(p~*~*~*),:is(p>* * * *){top:0}"
        b":is(p/**/ * * *),:nth-child(n of p * * *),:is(p\\) * * *),:is([a=')'] * * *){top:0}",
        _DEEP,
    ),
    "counted siblings": lambda: _styled(
        _numbered(b"p:nth-last-child(%d){top:0}", 5000), b"<p>x" * 4900
    ),
    "selectors that climb": lambda: _styled(
        _numbered(b"[z%d] p,", 2000) + _numbered(b"p:lang(x%d),", 2000) + b"b{top:0}",
        b"<div " + _numbered(b"a%x ", 30_000) + b">" + b"<p>x" * 4900,
    ),
    "nested CSS": lambda: _styled(
        b"@media all{" * 5000 + b"}" * 5000 + b"p" + b"[" * 9000 + b"]" * 9000 + b"{top:0}",
        b'<p style="color:' + b"rgb(" * 9000 + b'"><p style="top:' + b"calc(" * 9000 + b'">x',
    ),
    "dense CSS": lambda: _styled(b"p{top:" + b"1 " * 125_000 + b"}"),
    "variables in variables": lambda: (
        _HTML + _numbered(b'<div style="--a:var(--a)var(--a)%d;color:var(--a)">x', 4000)
    ),
    "unlike styles": lambda: (
        _HTML + _numbered(b'<div style="font-size:.%dem;color:#123;opacity:.99">x', 4900)
    ),
    "wild numbers": lambda: (
        _HTML
        + b'<div style="font-size:1e300em;zoom:1e999;color:hsl(1e999 1% 1%);top:calc(1/0)">x' * 9
        + b"<p style=top:"
        + b"9" * 5000
        + b">&#"
        + b"9" * 5000
        + b";"
    ),
    "terminal escapes": lambda: b"Subject: \x1b[2J\x1b]0;x\x07\nFrom: \x1b[31m@x\n\n\x1b[0m",
}
