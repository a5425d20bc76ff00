"""The `mailfilter` command. Each command imports what it needs, so that all of them start fast."""
