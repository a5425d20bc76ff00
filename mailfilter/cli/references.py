"""Whose mail a correction is about, and messages named by history entry or Message-ID.

Contract: an entry number or a Message-ID never gives one user's mail to another user's model.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Final, NamedTuple

import click

from mailfilter.cli import common
from mailfilter.config.settings import DEFAULT_USER, Account
from mailfilter.errors import ConfigError, InputError
from mailfilter.filter import Entry, Filter, Mention, Search
from mailfilter.message.digest import Digest
from mailfilter.message.pasted import bare_message_id
from mailfilter.text import printable

_NUMBER: Final = re.compile(r"\s*(\d{1,18})\s*")
_BRACKETED_ID: Final = re.compile(r"\W*?(?:message-id\s*:\s*)?<[^<>]+>[^/]*", re.I)
# A Message-ID may hold slashes, but one after its @ makes it more like a path into a mail store.
_BARE_ID: Final = re.compile(r"(?![./~]).*@[^/]+")
_MOST_NAMED: Final = 5

entry_option = click.option(
    "--entry",
    "entries",
    multiple=True,
    type=click.IntRange(1, 10**18 - 1),
    help="An entry of `history`, even if a file has that name. Repeatable.",
)


class Named(NamedTuple):
    mail: Mention
    entry: Entry | None = None
    """The entry of history, if the user named it by one."""


def whose(filter_: Filter) -> str:
    """The user that is meant. It is not `default` where all mail belongs to others."""
    if named := common.named_user():
        return named
    users = filter_.users.names()
    if (DEFAULT_USER in users and not filter_.settings.server) or not filter_.accounts():
        return DEFAULT_USER
    if len(users) > 1:
        raise InputError(f"say whose mail you mean with --user: {some(users)}")
    return users[0]


def accounts(filter_: Filter, name: str | None, users: Collection[str] = ()) -> list[Account]:
    """Those that --account and --user leave, and that belong to `users` if any are given."""
    named = common.named_user()
    found = [
        account
        for account in filter_.accounts()
        if name in (None, account.name) and named in (None, account.user)
        if not users or account.user in users
    ]
    if name and not found:
        raise ConfigError("the settings have no such account")
    return found


def some(names: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def split(arguments: Iterable[str]) -> tuple[list[str], list[str]]:
    """The paths, and the references. An argument that names a file is always a path."""
    paths: list[str] = []
    references: list[str] = []
    for text in arguments:
        has_form = any(form.fullmatch(text) for form in (_NUMBER, _BRACKETED_ID, _BARE_ID))
        (references if has_form and not os.path.lexists(text) else paths).append(text)
    return paths, references


def resolve(filter_: Filter, references: Iterable[str | int]) -> list[Named]:
    """Find every one, or raise. With --user, another user's entry is not found."""
    records, named = filter_.records, common.named_user()
    wanted = [int(one) if _NUMBER.fullmatch(str(one)) else str(one) for one in references]
    by_id = _by_message_id(filter_, [one for one in wanted if isinstance(one, str)])
    entries = {one: records.entry(one, named) for one in wanted if isinstance(one, int)}
    numbers = {one: entries[one].message if isinstance(one, int) else by_id[one] for one in wanted}
    mentions = records.mentions(numbers.values())
    return [
        Named(mentions[numbers[one]], entries[one] if isinstance(one, int) else None)
        for one in wanted
    ]


def excerpt(filter_: Filter, named: Named) -> Digest:
    if digest := filter_.records.excerpt(named.mail):
        return digest
    what = f"entry {named.entry.id}" if named.entry else named.mail.message_id
    raise InputError(f"the excerpt of {what} has expired or was forgotten: give the message's file")


def about(mail: Mention | Entry) -> str:
    if not (mail.sender or mail.subject):
        return printable(mail.message_id)
    return printable(f"{mail.sender[:32]:<32}  {mail.subject[:50]}")


def _by_message_id(filter_: Filter, texts: Sequence[str]) -> dict[str, int]:
    if not texts:
        return {}
    user, bare = whose(filter_), {text: bare_message_id(text) for text in texts}
    found = filter_.records.with_message_ids(bare.values(), user)
    for text in texts:
        if not (messages := found[bare[text]]):
            nor_a_file = "" if os.path.lexists(text) else ", and no file"
            raise InputError(f"{text} is no Message-ID in the history of {user}{nor_a_file}")
        if len(messages) > 1:
            entries = filter_.records.history(Search(user, messages=messages))
            latest = {entry.message: entry for entry in entries}.values()
            choices = [f"{one.id} ({one.sender}: {one.subject[:40]})" for one in latest]
            raise InputError(
                f"{len(messages)} different messages have the Message-ID {text}. Give a file or"
                f" an entry of `history`{': ' * bool(choices)}{some(choices)}"
            )
    return {text: found[bare[text]][0] for text in texts}
