"""Reading mail: bytes to a Digest, mailbox files, and our own verdict headers."""
