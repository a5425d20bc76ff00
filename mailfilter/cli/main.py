"""The entry point: find the command, and turn failures into one line and a status."""

import gc
import importlib
import logging
import os
import sys
from typing import Final, NoReturn

import click

from mailfilter import __version__
from mailfilter.cli.common import config_option, user_option
from mailfilter.errors import MailfilterError
from mailfilter.text import printable

OBJECTS_PER_COLLECTION: Final = 20_000
# By the module of mailfilter.cli that has them, in the order that the help lists them.
COMMANDS: Final = {
    "init": "init",
    "service": "service",
    "run": "run",
    "users": "users",
    "password": "users",
    "status": "status",
    "doctor": "doctor",
    "history": "history",
    "report": "history",
    "digest": "reviewing",
    "classify": "judging",
    "explain": "explaining",
    "words": "explaining",
    "pipe": "judging",
    "train": "teaching",
    "forget": "teaching",
    "allow": "lists",
    "block": "lists",
    "undo": "undoing",
    "rebuild": "recovery",
    "backup": "recovery",
    "restore": "recovery",
    "evaluate": "evaluate",
    "completion": "completion",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"mailfilter.cli.{COMMANDS[cmd_name]}"), cmd_name
        )
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mailfilter", message="%(prog)s %(version)s")
@config_option
@user_option
def cli() -> None:
    """A spam filter that learns when you move mail into or out of Junk.

    \b
    Example:
      mailfilter init && mailfilter service install
    """


def main() -> NoReturn:
    # Starting BLAS threads would add a fifth to the time of a one-message command. No model
    # multiplies large matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and mail make many objects and next to no cycles, and by default the collector
    # looks for those after every 700. A daemon's cycles may hold whole messages, so cannot wait.
    if "run" not in sys.argv:
        gc.set_threshold(OBJECTS_PER_COLLECTION)
    logging.basicConfig(format="mailfilter: %(message)s")
    status: object = 1
    try:
        cli.main(prog_name="mailfilter")
    except SystemExit as leaving:
        status = leaving.code
    except MailfilterError as error:
        click.echo(f"mailfilter: {printable(str(error))}", err=True)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        click.echo(f"mailfilter: {printable(str(cause))}", err=True)
    try:
        sys.stdout.flush()
    except OSError:
        status = status or 1
    sys.stderr.flush()
    # Everything is closed by now, and skipping the teardown saves 13% of a one-message command.
    os._exit(status if isinstance(status, int) else 1)
