"""The `run` command."""

import logging
import os
import sys

import click

from mailfilter.cli import common
from mailfilter.daemon import supervisor


class _JournalFormatter(logging.Formatter):
    """The journal adds the time itself, and reads a leading <n> as the syslog priority."""

    def format(self, record: logging.LogRecord) -> str:
        priority = (
            3 if record.levelno >= logging.ERROR else 4 if record.levelno >= logging.WARNING else 6
        )
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


@click.command()
@common.config_option
def run() -> None:
    """Run the daemon in the foreground.

    SIGTERM or Ctrl-C stops it. SIGHUP reloads the settings.

    \b
    Example:
      mailfilter --config config.toml run
    """
    stream = os.fstat(sys.stderr.fileno())
    in_journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    formatter = (
        _JournalFormatter() if in_journal else logging.Formatter("%(asctime)s %(message)s", "%F %T")
    )
    for handler in logging.getLogger().handlers:
        handler.setFormatter(formatter)
    logging.getLogger("mailfilter").setLevel(logging.INFO)
    supervisor.run(common.config_path())
