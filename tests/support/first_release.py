"""Mail that the first release read differently. Its lessons are in fixtures/format-1-reread.db."""

import base64


def _mail(name, rest, sender="ann@shop.example"):
    return f"From: {sender}\nSubject: Hello\nMessage-ID: <{name}@shop.example>\n{rest}".encode()


def alternatives(html):
    return _mail(
        "two",
        "Content-Type: multipart/alternative; boundary=b\n\n--b\n\nThe rota for March.\n"
        f"--b\nContent-Type: text/html\n\n{html}\n--b--\n",
    )


_UNPADDED = base64.b64encode(b"Seeds are in the shed").decode().rstrip("=")[:-1]
ROTA = alternatives("<p>The rota for March is on the board.</p>")
REREAD = [
    _mail("comment", "\nHello", "win@prize.example (Bank <info@bank.example>)"),
    _mail("base64", f"Content-Transfer-Encoding: base64\n\n{_UNPADDED}\n-- \nA footer!\n"),
    _mail("unlabelled", "\nПривет из сада"),
    _mail("pale", 'Content-Type: text/html\n\nShown <p style="color:#f4f4f4">pale words here</p>'),
    _mail(
        "forward",
        "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nSee this.\n"
        "--b\nContent-Type: message/rfc822\n\nFrom: x@y.example\nSubject: In\n\nInner.\n--b--\n",
    ),
    ROTA,
]
