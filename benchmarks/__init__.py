"""The commands behind every figure in docs/. They read corpora that are not part of the project."""
