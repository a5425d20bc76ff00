"""Ask for a password, or read it from where the command was told to."""

import sys
from typing import IO

import click

from mailfilter.config.credentials import secret_in

file_option = click.option(
    "--password-file",
    type=click.File("rb"),
    help="Read the password from this file, or - for standard input.",
)


def read(file: IO[bytes] | None, prompt: str = "Password") -> str:
    if file:
        return secret_in(file.read(), "the password file")
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    return secret_in(sys.stdin.readline().encode(), "the password on standard input")
