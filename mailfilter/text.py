"""Text from mail and from servers, made safe to show."""


def printable(text: str) -> str:
    """Replace line breaks, terminal escapes and direction overrides, which could forge output."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)
