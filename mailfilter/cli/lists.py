"""The `allow` and `block` commands."""

import json
from collections.abc import Sequence

import click

from mailfilter.cli import common, references
from mailfilter.config.recipients import unclaimed_address
from mailfilter.filter import Filter
from mailfilter.filter.lists import Listed, ListName
from mailfilter.message.pasted import list_entries

_addresses = click.argument("addresses", metavar="[ADDRESS]...", nargs=-1)
_remove_option = click.option("--remove", is_flag=True, help="Take them off the list.")


@click.command()
@_addresses
@_remove_option
@common.json_option
@common.user_option
@common.config_option
def allow(addresses: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Never junk new mail from an address or a domain. Without ADDRESS, show the list.

    Mail that fails authentication is still judged as usual. A running daemon obeys at once.

    \b
    Examples:
      mailfilter allow 'Ann Lee <ann@example.org>' school.example
      mailfilter allow --remove school.example
    """
    _run("allow", addresses, remove=remove, as_json=as_json)


@click.command()
@_addresses
@_remove_option
@common.json_option
@common.user_option
@common.config_option
def block(addresses: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Junk all new mail from an address or a domain. Without ADDRESS, show the list.

    A domain covers its subdomains. A running daemon obeys at once.

    \b
    Examples:
      mailfilter block offers@shop.example
      mailfilter block --remove offers@shop.example
    """
    _run("block", addresses, remove=remove, as_json=as_json)


def _run(name: ListName, addresses: Sequence[str], *, remove: bool, as_json: bool) -> None:
    if remove and not addresses:
        raise click.UsageError("Give the ADDRESS to remove.")
    if as_json and addresses:
        raise click.UsageError("--json is for showing the list, so give no ADDRESS.")
    entries = list(dict.fromkeys(entry for text in addresses for entry in list_entries(text)))
    with Filter(common.settings()) as filter_:
        common.check_user(filter_, needed=not _may_come(filter_))
        user = references.whose(filter_)
        if not entries:
            _show(filter_.lists.entries(user, name), user, name, as_json=as_json)
        elif remove:
            _remove(filter_, user, name, entries)
        else:
            _add(filter_, user, name, entries)


def _may_come(filter_: Filter) -> bool:
    """A user's lists may be made before their first message."""
    return bool(unclaimed_address(filter_.settings, common.user())) or not filter_.users.names()


def _add(filter_: Filter, user: str, name: ListName, entries: Sequence[str]) -> None:
    before = filter_.lists.add(user, name, entries)
    for entry in entries:
        what = entry if "@" in entry else f"{entry}, with its subdomains,"
        if entry not in before:
            common.show(f"{what} is now on the {name} list of {user}.")
        elif before[entry] == name:
            common.show(f"{what} was on the {name} list of {user} already.")
        else:
            common.show(f"{what} has moved from the {before[entry]} to the {name} list of {user}.")


def _remove(filter_: Filter, user: str, name: ListName, entries: Sequence[str]) -> None:
    remaining = filter_.lists.remove(user, name, entries)
    for entry in entries:
        common.show(
            f"Removed {entry}, but the settings still have it, in {remaining[entry]}."
            if entry in remaining
            else f"{entry} is off the {name} list of {user}."
        )


def _show(entries: Sequence[Listed], user: str, name: ListName, *, as_json: bool) -> None:
    if as_json:
        for one in entries:
            fields = one._asdict() | {"time": common.iso_time(one.time)}
            click.echo(json.dumps({"user": user, "list": name} | fields))
        return
    common.show(f"The {name} list of {user}{':' if entries else ' is empty.'}")
    for entry, time, setting, overruled in entries:
        origin = f"in the settings: {setting}" if time is None else common.local_time(time)
        common.show(f"  {entry:<40}  {origin}{' (overruled by a command)' * overruled}")
