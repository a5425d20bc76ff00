"""The IMAP watcher: observe the folders, plan with pure functions, then apply."""
