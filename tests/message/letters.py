"""Small messages for the tests of reading."""

import base64

from demo.mail import make
from mailfilter.message.parse import parse

PITCH = "Cheap watches ship tonight"
HEAD = "From: Vera <vera@shop.example>\nSubject: Offer\n"
HTML = f"Content-Type: text/html\n\n<p>{PITCH}</p>"


def html(source):
    return parse(make("ham", 1, Content_Type="text/html; charset=utf-8", body=source))


def nest(kind, *parts, boundary="b"):
    body = "".join(f"--{boundary}\n{part}\n" for part in parts)
    return f"Content-Type: multipart/{kind}; boundary={boundary}\n\n{body}--{boundary}--\n"


def multipart(kind, *parts, **headers):
    body = nest(kind, *parts).partition("\n\n")[2]
    return make("ham", 1, Content_Type=f"multipart/{kind}; boundary=b", body=body, **headers)


def b64(data):
    return base64.encodebytes(data if isinstance(data, bytes) else data.encode()).decode()


def letter(rest):
    return parse((HEAD + rest).encode())
