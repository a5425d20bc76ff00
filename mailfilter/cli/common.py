"""Options, input and output that several commands share."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, TypeVar

import click

from mailfilter.config.load import check_name, find_config, load_settings
from mailfilter.config.recipients import account_for, unclaimed_address
from mailfilter.config.settings import DEFAULT_USER, Kind, Settings
from mailfilter.errors import InputError, StoreError
from mailfilter.text import printable
from mailfilter.units import DAY

if TYPE_CHECKING:
    from mailfilter.filter import Batch, Filter
    from mailfilter.filter.file_batches import Portion, Tagged
    from mailfilter.message.files import Accept

Command = TypeVar("Command", bound=Callable[..., Any])
Result = TypeVar("Result")

_UNITS: Final = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_ALIKE: Final = 0.6
_AGO: Final = re.compile(
    r"(\d{1,9}(?:\.\d+)?) ?(s|m|h|d|w|(?:sec(?:ond)?|min(?:ute)?|hour|day|week)s?)(?: ago)?"
)


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    """These options may stand before or after the command's name."""
    if value is not None:
        context.meta[str(option.name)] = value


config_option = click.option(
    "--config",
    metavar="FILE",
    type=click.Path(),
    expose_value=False,
    callback=_remember,
    help="The settings file.",
)
user_option = click.option(
    "--user", metavar="NAME", expose_value=False, callback=_remember, help="Whose model to use."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
PATH: Final = click.Path(allow_dash=True, readable=False)


class Time(click.ParamType):  # type: ignore[type-arg]  # generic only in recent releases
    name = "time"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip().lower()
        if ago := _AGO.fullmatch(text):
            return time.time() - float(ago[1]) * _UNITS[ago[2][0]]
        if text in ("today", "yesterday"):
            midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
            return (midnight - timedelta(days=text == "yesterday")).timestamp()
        try:
            return datetime.fromisoformat(text.upper()).timestamp()
        except (ValueError, OverflowError):
            self.fail(
                f"{value!r} is not a time. Write 2h, 3d, today, 2027-01-31 or '2027-01-31 14:00'."
            )


def config_path() -> Path | None:
    return find_config(click.get_current_context().meta.get("config"))


def settings() -> Settings:
    return load_settings(config_path())


def named_user() -> str | None:
    meta = click.get_current_context().meta
    name: str | None = meta.get("user")
    if name is not None and meta.get("checked user") != name:
        check_name(name, "--user")
        # `init` may be about to make the file.
        if (path := config_path()) and path.exists():
            name = user_called(settings(), name)
        meta["user"] = meta["checked user"] = name
    return name


def user_called(settings: Settings, name: str) -> str:
    """A server's users go by any of their addresses, or by what comes before the @."""
    from mailfilter.filter import Filter

    if settings.server is None or account_for(settings, name):
        return name
    with Filter(settings, lock_seconds=1) as filter_, suppress(StoreError):
        if unclaimed_address(settings, name):
            return filter_.user_for(name)
        meant = _namesakes(filter_.users.names(), name)
        return meant[0] if len(meant) == 1 and name != DEFAULT_USER else name
    return name


def no_such_user(filter_: "Filter", name: str) -> str:
    meant = _user_meant(filter_, name)
    advice = f"did you mean {meant}?" if meant else "`mailfilter users` lists them"
    return f"there is no user {name}: {advice}"


def _user_meant(filter_: "Filter", name: str) -> str | None:
    if (owner := filter_.user_for(name)) not in (name, DEFAULT_USER):
        return owner
    users = {address: one.user for one in filter_.accounts() for address in one.addresses}
    users |= {one.name: one.user for one in filter_.accounts()} | filter_.users.enrolled()
    return similar_user(name, users | {one: one for one in (DEFAULT_USER, *filter_.users.names())})


def similar_user(name: str, users: Mapping[str, str]) -> str | None:
    """`users` is by each of their names. A shared domain does not make two names alike."""
    from difflib import SequenceMatcher

    def likeness(other: str) -> list[float]:
        """Of what comes before the @, and then of the domain."""
        typed, known = name.lower().partition("@"), other.lower().partition("@")
        return [SequenceMatcher(None, typed[part], known[part]).ratio() for part in (0, 2)]

    best = max(users, key=likeness, default=None)
    return users[best] if best and likeness(best)[0] >= _ALIKE else None


def _namesakes(users: Iterable[str], name: str) -> list[str]:
    """Those who have that name before the @."""
    return [user for user in users if user.partition("@")[0].lower() == name.lower()]


def user() -> str:
    return named_user() or DEFAULT_USER


def open_filter(*, needs_user: bool = False) -> "Filter":
    from mailfilter.filter import Filter

    filter_ = Filter(settings())
    check_user(filter_, needed=needs_user)
    return filter_


def check_user(filter_: "Filter", *, needed: bool = False) -> None:
    """A --user whom nobody has heard of is pointed out, or is an error if one is `needed`."""
    name = named_user()
    # A store that fails is for the command to deal with.
    with suppress(StoreError):
        if name is None or name == DEFAULT_USER or name in filter_.users.names():
            return
        if not filter_.users.is_known(name):
            if needed:
                raise InputError(no_such_user(filter_, name))
            note(no_such_user(filter_, name))
        elif meant := _user_meant(filter_, name):
            # Mail has been judged under this name, perhaps by the same slip.
            note(f"{name} has no lessons: did you mean {meant}?")


def note(text: str) -> None:
    click.echo(f"mailfilter: {printable(text)}", err=True)


def show(*lines: str) -> None:
    """Tabs are kept. Pass each piece of mail through `printable` first, since it may hold some."""
    sys.stdout.write("".join("\t".join(map(printable, line.split("\t"))) + "\n" for line in lines))


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def iso_time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """A bar on a terminal's standard error. Yields the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit=" messages", leave=False, ncols=79, nrows=24) as bar:
        yield bar.update


class Reading:
    """Mail from the command line, batch by batch. It says at once what it skips."""

    def __init__(self, items: Sequence["Tagged"], kind: Kind, *, for_teaching: bool) -> None:
        self._items, self._kind, self._for_teaching = items, kind, for_teaching
        self.messages = self._unreadable = self._skipped = 0

    @property
    def expected(self) -> int | None:
        """Unknown when the input is a few files, which may be whole mailboxes."""
        return len(self._items) if len(self._items) > 20 else None

    def __iter__(self) -> Iterator[tuple["Batch", Sequence[str], Sequence[str]]]:
        """Each batch, with its messages' names and tags."""
        from mailfilter.filter.file_batches import read_batches

        return self.told(read_batches(self._items, self._kind, for_teaching=self._for_teaching))

    def told(
        self, portions: Iterable["Portion[Result]"]
    ) -> Iterator[tuple[Result, Sequence[str], Sequence[str]]]:
        from mailfilter.message.seal import NEVER_LEARNED

        for portion in portions:
            for skipped in portion.skipped:
                verb = "cannot read" if skipped.is_error else "skipping"
                note(f"{verb} {skipped.name}: {skipped.reason}")
                self._unreadable += skipped.is_error
                self._skipped += skipped.reason != NEVER_LEARNED
            if portion.batch:
                self.messages += len(portion.names)
                yield portion.batch, portion.names, portion.tags

    def finish(self) -> None:
        """Fail, now that the rest is done, if some input could not be read or none was mail."""
        if self._unreadable or (self._skipped and not self.messages):
            raise SystemExit(1)
        if not self.messages:
            note("found no messages")


def tagged_files(tag: str, paths: Iterable[str], accept: "Accept") -> list["Tagged"]:
    from mailfilter.message.files import find_files

    return [(tag, file) for file in find_files(paths, accept)]


def category_folders(folder: str) -> list[tuple[str, str]]:
    """The name and path of each subfolder."""
    found = [
        (path.name, str(path))
        for path in sorted(Path(folder).iterdir())
        if path.is_dir() and path.name[0] != "."
    ]
    if not found:
        raise InputError(f"{folder} has no subfolders: it needs one for each category")
    return found
