"""Find out what the folders hold and what has changed, and hand that to `plan`."""
