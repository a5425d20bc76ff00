"""What `status --check` and `doctor` both ask of a daemon. Each check raises what is wrong."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Final

from mailfilter.cli import common, references
from mailfilter.config.settings import DEFAULT_USER
from mailfilter.daemon import probes
from mailfilter.daemon.health import is_failing
from mailfilter.daemon.lock_and_status import running_daemon, stuck_since
from mailfilter.errors import MailfilterError, ServerError
from mailfilter.filter import Filter

# As Nagios, Icinga and their kin read a check's status.
OK, WARNING, CRITICAL = range(3)
_WORDS: Final = ("OK", "WARNING", "CRITICAL")
# A monitor shows one short line.
_MOST_FINDINGS: Final = 3


def check() -> tuple[int, str]:
    """The status and the line of `status --check`."""
    try:
        with common.open_filter(needs_user=True) as filter_:
            level, findings = _findings(filter_)
    except (MailfilterError, OSError) as error:
        level, findings = CRITICAL, [str(error)]
    more = len(findings) - _MOST_FINDINGS
    rest = [f"and {more:,} more, which `mailfilter doctor` shows"] * (more > 0)
    return level, f"{_WORDS[level]}: {'; '.join(findings[:_MOST_FINDINGS] + rest)}"


def daemon_runs(filter_: Filter, daemon: Mapping[str, Any] | None) -> str:
    if daemon is None:
        raise ServerError(
            "the daemon is not running. Start it with `mailfilter service install` or"
            " `mailfilter run`, and see its log for why it stopped"
        )
    if daemon.get("pid") and (since := stuck_since(filter_.settings.state_folder)):
        raise ServerError(f"the daemon has been stuck since {common.local_time(since)}: restart it")
    return "the daemon runs"


def account_troubles(filter_: Filter, daemon: Mapping[str, Any], *, patient: bool) -> list[str]:
    """Accounts with one cause share a line. If `patient`, it is no trouble to be connecting."""
    if "accounts" not in daemon:
        return [] if patient else ["the daemon is starting, or cannot write to its state folder"]
    published, by_cause = daemon["accounts"], defaultdict(list)
    users = {account.name: account.user for account in filter_.accounts()}
    named = common.named_user()
    for name in {**users, **published}:
        status = published.get(name)
        if named not in (None, users.get(name)):
            continue
        if status is None:
            by_cause["the daemon does not watch it yet: reload it"].append(name)
        elif is_failing(status["state"], status["detail"]):
            by_cause[status["detail"]].append(name)
        elif status["state"] == "connecting" and not patient:
            by_cause["not connected yet"].append(name)
    since = {failure.account: failure.since for failure in filter_.health.failures()}
    troubles = []
    if (server := daemon.get("server")) and is_failing(server["state"], server["detail"]):
        troubles.append(f"the master login: {server['detail']}")
    for cause, names in by_cause.items():
        began = min((since[name] for name in names if name in since), default=None)
        when = f", since {common.local_time(began)}" if began else ""
        troubles.append(f"account{'s' * (len(names) > 1)} {references.some(names)}{when}: {cause}")
    return troubles


def model_warnings(filter_: Filter) -> list[str]:
    named = common.named_user()
    users = [named] if named else dict.fromkeys([*filter_.users.names(), DEFAULT_USER])
    return [
        f"user {user}: {sentence}"
        for user in users
        for sentence in filter_.health.symptoms(user).values()
    ]


def _findings(filter_: Filter) -> tuple[int, list[str]]:
    daemon = running_daemon(filter_.settings.state_folder)
    summary = daemon_runs(filter_, daemon)
    assert daemon is not None
    # In parallel, so that several silent listeners take no longer than one.
    with ThreadPoolExecutor() as pool:
        tries = {name: pool.submit(probe) for name, probe in _probes(filter_)}
    failures = [f"{name}: {error}" for name, one in tries.items() if (error := one.exception())]
    failures += account_troubles(filter_, daemon, patient=False)
    warnings = model_warnings(filter_)
    if failures or warnings:
        return CRITICAL if failures else WARNING, failures + warnings
    accounts = len(daemon["accounts"])
    parts = [common.counted(accounts, "account")] * bool(accounts) + list(tries)
    return OK, [f"{summary}, and these work: {', '.join(parts)}"]


def _probes(filter_: Filter) -> Iterator[tuple[str, Callable[[], str]]]:
    settings = filter_.settings
    for key, table in settings.sockets.items():
        yield key, partial(probes.probe_listener, key, table)
    if settings.proxy:
        seconds = min(settings.limits.next_hop_seconds, probes.PROBE_SECONDS)
        yield "next hop", partial(probes.probe_next_hop, settings.proxy, seconds)
