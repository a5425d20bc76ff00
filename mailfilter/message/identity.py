"""What tells one message from another: two hashes with a dot between them.

The first is of the main headers and the start of the text, and the second of all the parts. Stores
find lessons by it, so a change needs a migration. That is why the parts are hashed as they were
sent, and not as we read them.
"""

import hashlib
from typing import Final

from mailfilter.message.first_identity import first_identity
from mailfilter.message.mime import Part

# Where the size limit falls in a part depends on its transfer encoding.
_BYTES_OF_CUT_PART: Final = 16 * 1024
# What changes with line ends and mbox quoting.
_UNSTABLE: Final = b" \t\r\n>"


def identify(raw: bytes, message: Part) -> str:
    leaves = message.leaves()
    contents = hashlib.sha256()
    for part in leaves:
        if not message.is_cut or part.type.startswith("text/"):
            limit = _BYTES_OF_CUT_PART if message.is_cut and part is leaves[-1] else None
            contents.update(part.content.translate(None, _UNSTABLE)[:limit])
    return f"{first_identity(raw)}.{contents.hexdigest()[:16]}"
