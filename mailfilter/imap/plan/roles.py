"""Decide what each folder of an account is for. Pure."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from mailfilter.config.settings import Account
from mailfilter.errors import ConfigError
from mailfilter.message.folders import (
    KNOWN_NAMES,
    NOT_WANTED_MAIL,
    Role,
    is_not_mail,
    plain_name,
    role_by_name,
)
from mailfilter.tracking import INBOX, Tracked

_BY_FLAG: Final = {
    "\\junk": Role.JUNK,
    "\\trash": Role.TRASH,
    "\\sent": Role.SENT,
    "\\drafts": Role.DRAFTS,
    "\\archive": Role.ARCHIVE,
    "\\all": Role.ALL,
}
_NOT_A_PLACE: Final = frozenset({"\\noselect", "\\nonexistent", "\\flagged", "\\important"})
_PREFIXES: Final = ("inbox", "[gmail]", "[google mail]")
_SETTINGS: Final = {
    Role.JUNK: "junk_folder",
    Role.TRASH: "trash_folder",
    Role.SENT: "sent_folder",
    Role.DRAFTS: "drafts_folder",
    Role.ARCHIVE: "archive_folder",
}


class Listed(NamedTuple):
    name: str
    flags: frozenset[str]
    """In lower case."""
    delimiter: str


class Layout(NamedTuple):
    roles: dict[str, Role]
    """By folder. Drafts, and others whose mail teaches nothing, are left out."""
    junk: str | None
    """Where spam goes. Mail clients sometimes make a second Junk, which is watched too."""
    categories: dict[str, str]
    """The category of each folder, the inbox included. Empty when the account does not sort."""
    missing: list[str]
    """Folders of the settings that do not exist yet."""
    unsure: str | None = None

    def holds(self, message: Tracked, role: Role) -> bool:
        """Whether a folder of that kind has a copy."""
        return any(self.roles.get(copy.folder) is role for copy in message.copies)

    def is_for_wanted_mail(self, folder: str) -> bool:
        """Not All Mail: on Gmail, what is deleted from a label's folder stays there."""
        return self.roles.get(folder) in (Role.INBOX, Role.ORDINARY, Role.ARCHIVE, Role.SORTED)


def lay_out(listing: Sequence[Listed], account: Account) -> Layout:
    places = [folder for folder in listing if not folder.flags & _NOT_A_PLACE]
    chosen = {}
    for role, key in _SETTINGS.items():
        if wanted := getattr(account, key):
            if not (name := _find(wanted, places)):
                known = ", ".join(folder.name for folder in places[:30])
                raise ConfigError(f"{key} is {wanted!r}, but the server has only: {known}")
            chosen[name] = role
    flagged = {f.name: _BY_FLAG[flag] for f in places for flag in sorted(f.flags & _BY_FLAG.keys())}
    own = _namesakes(places, account)
    named = {
        f.name: guess
        for f in places
        if f.name not in own and (guess := _role_by_name(f, Role.JUNK in flagged.values()))
    }
    special = named | flagged | chosen
    roles = {INBOX: Role.INBOX}
    for folder in places:
        role = special.get(folder.name) or _inherited(folder, special)
        if folder.name.upper() != INBOX and role is not Role.DRAFTS:
            roles[folder.name] = role

    likeliest = sorted(
        (f for f in places if named.get(f.name) is Role.JUNK),
        key=lambda folder: KNOWN_NAMES[Role.JUNK].index(plain_name(_levels(folder)[-1])),
    )
    candidates = (*chosen, *flagged, *(folder.name for folder in likeliest))
    junk = next((name for name in candidates if roles.get(name) is Role.JUNK), None)

    categories = {INBOX: "inbox"} if account.sort_folders else {}
    missing = []
    for category in account.sort_folders:
        if not (name := _find(category, places)):
            missing.append(category)
        elif roles.get(name) in (Role.ORDINARY, Role.ARCHIVE):
            roles[name], categories[name] = Role.SORTED, category
        else:
            raise ConfigError(
                f"sort_folders holds {category!r}, which is not a folder for wanted mail"
            )
    unsure = _find(account.unsure_folder, places) if account.unsure_folder else None
    if unsure and roles.get(unsure) is Role.ORDINARY:
        roles[unsure] = Role.UNSURE
    elif unsure or role_by_name(account.unsure_folder) or account.unsure_folder in missing:
        raise ConfigError(
            f"unsure_folder is {account.unsure_folder!r}, which has another use:"
            ' name a folder of its own, such as "Unsure"'
        )
    elif account.unsure_folder:
        missing.append(account.unsure_folder)
    return Layout(roles, junk, categories, missing, unsure)


def _levels(folder: Listed) -> list[str]:
    levels = folder.name.split(folder.delimiter) if folder.delimiter else [folder.name]
    return levels[1:] if len(levels) > 1 and levels[0].lower() in _PREFIXES else levels


def _find(wanted: str, places: Sequence[Listed]) -> str | None:
    exact = [folder.name for folder in places if folder.name == wanted]
    similar = [
        f.name for f in places if wanted.lower() in (f.name.lower(), "/".join(_levels(f)).lower())
    ]
    return next(iter(exact + similar), None)


def _namesakes(places: Sequence[Listed], account: Account) -> set[str]:
    """The user's own mail folders that are named like Calendar or Tasks, which are at the top."""
    all_under_inbox = all(folder.name.upper().startswith(INBOX) for folder in places)
    sorted_into = {_find(category, places) for category in account.sort_folders}
    return {
        folder.name
        for folder in places
        if is_not_mail((levels := _levels(folder))[-1])
        and (
            folder.name in sorted_into
            or len(levels) > 1
            or (levels[0] != folder.name and not all_under_inbox)
        )
    }


def _role_by_name(folder: Listed, has_flagged_junk: bool) -> Role | None:
    *parents, name = _levels(folder)
    role = role_by_name(name)
    # "Old/Spam", or "Bulk" beside the real Junk, may hold anything, so it is left alone.
    if role in NOT_WANTED_MAIL and (
        parents or (has_flagged_junk and name.lower().startswith("bulk"))
    ):
        return Role.DRAFTS
    return role


def _inherited(folder: Listed, special: dict[str, Role]) -> Role:
    for parent, role in special.items():
        if folder.delimiter and folder.name.startswith(parent + folder.delimiter):
            return Role.DRAFTS if role in (Role.JUNK, Role.ALL) else role
    return Role.ORDINARY
