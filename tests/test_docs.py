import doctest
import re
import subprocess
import typing

import click
import pytest

from mailfilter import __version__
from mailfilter.cli.main import cli
from mailfilter.config import settings
from tests.support.programs import MAILFILTER, PROJECT

DOCS = PROJECT / "docs"


def commands(group=cli, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield prefix + name, command
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")


@pytest.mark.parametrize(
    ("name", "command"), list(commands()), ids=lambda value: getattr(value, "name", "")
)
def test_every_command_has_an_example_and_is_documented_with_its_options(name, command):
    assert re.search(rf"Examples?[:,].*mailfilter .*{name}", command.help, re.S)
    section = re.search(
        rf"(?ms)^## {name.split()[0]}$(.*?)(?=^## |\Z)", (DOCS / "commands.md").read_text()
    )
    options = {p.opts[0] for p in command.params if isinstance(p, click.Option)} - {
        "--config",
        "--user",
    }
    assert {
        option for option in options if not re.search(rf"{option}(?![\w-])", section[1])
    } == set()


def test_every_setting_is_documented_and_in_the_example():
    tables = (
        settings.Model,
        settings.Senders,
        settings.Account,
        settings.Server,
        settings.Proxy,
        settings.Spamd,
        settings.Milter,
        settings.Limits,
        settings.Metrics,
    )
    reachable = {
        part
        for kind in settings.Settings.__annotations__.values()
        for part in (kind, *typing.get_args(kind))
    }
    assert {kind for kind in reachable if hasattr(kind, "__struct_fields__")} == set(tables)
    manual, example = (
        (DOCS / "configuration.md").read_text(),
        (PROJECT / "config.example.toml").read_text(),
    )
    for key in ("state_dir", *(key for table in tables for key in table.__struct_fields__)):
        assert f"`{key}`" in manual
        assert re.search(rf"(?m)^#?{key} = ", example), key


def test_the_api_s_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = (DOCS / "api.md").read_text().replace("```", "\n")
    result = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(examples, {}, "api.md", None, 0)
    )
    assert (result.failed, result.attempted > 15) == (0, True)


def test_links_between_pages_lead_somewhere():
    for page in (*PROJECT.glob("*.md"), *DOCS.glob("*.md")):
        for path, anchor in re.findall(
            r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', page.read_text()
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = {re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings}
                assert anchor in anchors, (page, path, anchor)


def test_version_and_completion(monkeypatch):
    def output(*arguments):
        return subprocess.run(
            [*MAILFILTER, *arguments], capture_output=True, text=True, check=True
        ).stdout

    assert output("--version") == f"mailfilter {__version__}\n"
    assert "_MAILFILTER_COMPLETE=bash_complete" in output("completion", "bash")
    for name, value in {
        "_MAILFILTER_COMPLETE": "bash_complete",
        "COMP_WORDS": "mailfilter train --sp",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(name, value)
    assert output().strip() == "plain,--spam"
