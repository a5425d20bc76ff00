"""The milter protocol, by which Postfix shows a filter each message before it accepts it."""
