"""The `completion` command."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that lets a shell complete commands and options.

    \b
    Example, for ~/.bashrc:
      eval "$(mailfilter completion bash)"
    """
    script = get_completion_class(shell)
    assert script is not None
    click.echo(
        script(context.find_root().command, {}, "mailfilter", "_MAILFILTER_COMPLETE").source()
    )
