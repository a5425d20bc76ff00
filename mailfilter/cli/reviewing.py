"""The `digest` command."""

import click

from mailfilter.cli import common, references
from mailfilter.errors import ConfigError
from mailfilter.imap.review_mail import ReviewPoster
from mailfilter.imap.watcher import ACCOUNT_FAILURES, cause_of


@click.command()
@click.option("--account", "name", metavar="NAME", help="Only this account.")
@common.user_option
@common.config_option
def digest(name: str | None) -> None:
    """Put a digest of junked and unsure mail in each account's inbox now.

    It lists what no earlier digest has, and is left out if that is nothing. It works whether or not
    the weekly digest is on, and the next weekly one comes a week later.

    \b
    Example:
      mailfilter digest
    """
    failed = False
    with common.open_filter(needs_user=True) as filter_:
        accounts = references.accounts(filter_, name)
        if not accounts:
            raise ConfigError(
                "the settings have no such account"
                if filter_.settings.logins
                else "the digest needs an IMAP account: add one with `mailfilter init`"
            )
        for account in accounts:
            try:
                count = ReviewPoster(filter_, account).post_now()
            except ACCOUNT_FAILURES as error:
                common.note(f"{account.name}: {cause_of(error, account.host)}")
                failed = True
                continue
            done = f"put a digest of {common.counted(count, 'message')} in the inbox"
            common.show(f"{account.name}: {done if count else 'nothing new to review'}.")
    if failed:
        raise SystemExit(1)
