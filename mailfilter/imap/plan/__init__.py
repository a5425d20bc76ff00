"""Pure functions from what was known and what was seen to lessons and intents, for `apply`."""
