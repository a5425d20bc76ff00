"""Start, supervise, reload and stop the front ends."""
