"""`make demo`, and the made-up mail that the tests use too."""
