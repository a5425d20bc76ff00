"""Every use of asyncio's private attributes."""

import asyncio


def has_unread_data(reader: asyncio.StreamReader) -> bool:
    return bool(reader._buffer)  # type: ignore[attr-defined]
