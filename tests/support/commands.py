"""Run commands in the test's own process, which spares each the time to start."""

import json

import pytest
from click.testing import CliRunner

from mailfilter.cli.main import cli
from mailfilter.errors import MailfilterError


def invoke(site, *arguments, status=0):
    """Returns its standard output."""
    words = ["--config", str(site.config), *map(str, arguments)]
    result = CliRunner().invoke(cli, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def rows(site, *arguments):
    return [json.loads(line) for line in invoke(site, *arguments, "--json").splitlines()]


def refusal(site, *arguments):
    with pytest.raises(MailfilterError) as error:
        invoke(site, *arguments)
    return str(error.value)
