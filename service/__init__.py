"""systemd units and mail-server snippets, shipped in the wheel as mailfilter.service."""
