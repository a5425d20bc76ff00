"""Replay labelled mail through a throwaway filter, and measure the result."""
