"""What providers are reported to do differently, as arguments for an ImapRelay."""

import re


def proton_bridge():
    """A search by UID is refused in an empty folder."""
    folder, counts = "", {}

    def rewrite(line):
        nonlocal folder
        if exists := re.match(rb"\* (\d+) EXISTS", line):
            counts[folder] = int(exists[1])
        return line

    def answer(command):
        nonlocal folder
        folder = command.folder
        by_uid = command.name == "SEARCH" and command.arguments.startswith("UID ")
        return "NO no such message" if by_uid and counts.get(folder) == 0 else None

    return {"answer": answer, "rewrite": rewrite}


def netease():
    """No folder opens before ID, and UIDNEXT is never told."""

    def answer(command):
        if command.name in ("SELECT", "EXAMINE") and "ID" not in command.earlier:
            return f"NO {command.name} Unsafe Login. Please contact kefu@188.com for help"
        return None

    def rewrite(line):
        if line.startswith(b"* OK [UIDNEXT"):
            return b""
        return re.sub(rb"UIDNEXT \d+ ?", b"", hiding("LIST-STATUS", "CONDSTORE")(line))

    return {"answer": answer, "rewrite": rewrite}


def hiding(*capabilities):
    hidden = re.compile(rf" ({'|'.join(capabilities)})\b".encode())
    return lambda line: hidden.sub(b"", line) if b"CAPABILITY" in line else line
