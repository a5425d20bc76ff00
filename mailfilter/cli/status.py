"""The `status` command."""

import json
from collections import defaultdict
from typing import Any, Final

import click

from mailfilter.cli import checking, common, references
from mailfilter.config.settings import DEFAULT_USER
from mailfilter.daemon.health import metrics_label
from mailfilter.daemon.lock_and_status import running_daemon, stuck_since
from mailfilter.filter import Filter
from mailfilter.filter.scale import Lacking, Rate
from mailfilter.units import DAY

RECORD_DAYS: Final = 30
# With more users each gets one line, and with more accounts only those in trouble are named.
MOST_IN_FULL: Final = 10


@click.command()
@click.option("--check", is_flag=True, help="One line, and status 0 only if everything works.")
@common.json_option
@common.user_option
@common.config_option
def status(check: bool, as_json: bool) -> None:
    """Show whether the daemon is alive, each account's state, and the recent record.

    --check is for monitors. Its status is 0 if all is well, 1 for a warning about a model, and 2 if
    the daemon, an account, a listener or the next hop does not work.

    \b
    Examples:
      mailfilter status
      mailfilter status --check
    """
    if check and as_json:
        raise click.UsageError("Give either --check or --json.")
    if check:
        level, line = checking.check()
        common.show(line)
        raise SystemExit(level)
    with common.open_filter(needs_user=True) as filter_:
        report = _report(filter_)
    if as_json:
        click.echo(json.dumps(report))
    else:
        _print(report)


def _report(filter_: Filter) -> dict[str, Any]:
    settings, accounts, names = filter_.settings, filter_.accounts(), filter_.users.names()
    if named := common.named_user():
        names = [named]
    elif settings.listeners or not accounts:
        names.append(DEFAULT_USER)
    daemon = running_daemon(settings.state_folder)
    unheard = {"state": "stopped" if daemon is None else "unknown", "detail": ""}
    published, pid = (daemon or {}).get("accounts", {}), (daemon or {}).get("pid")
    described = {one.name: {"user": one.user, "action": one.action} for one in accounts}
    return {
        "daemon": {
            "running": daemon is not None,
            "pid": pid,
            "started": common.iso_time((daemon or {}).get("started")),
            "stuck_since": common.iso_time(stuck_since(settings.state_folder) if pid else None),
        },
        **({"server": daemon["server"]} if daemon and "server" in daemon else {}),
        "state_dir": str(settings.state_folder),
        "accounts": {
            name: published.get(name, unheard)
            | described.get(name, {})
            | {"metrics_label": metrics_label(name)}
            for name in {**described, **published}
            if named in (None, described.get(name, {}).get("user"))
        },
        "users": {name: _user_status(filter_, name) for name in dict.fromkeys(names)},
    }


def _user_status(filter_: Filter, user: str) -> dict[str, Any]:
    summary = filter_.records.summary(user)
    scale, junked, missed = summary.scale, summary.junked, summary.missed
    outcomes = filter_.records.outcomes(user, filter_.clock() - RECORD_DAYS * DAY)
    return {
        "spam": summary.labels["spam"],
        "ham": summary.labels["ham"],
        "ready": scale.ready,
        "missing": scale.missing,
        "estimate": {"junked": junked and junked._asdict(), "missed": missed and missed._asdict()},
        "sources": summary.sources,
        "categories": summary.categories,
        "guesses": summary.guesses,
        "warnings": filter_.health.warnings(user),
        "last_lesson": common.iso_time(summary.newest),
        "recent": {
            "days": RECORD_DAYS,
            "judged": len(outcomes),
            "caught": sum(outcome.caught for outcome in outcomes),
            "missed": sum(outcome.missed for outcome in outcomes),
            "wrongly_junked": sum(outcome.wrongly_junked for outcome in outcomes),
            "unsure": sum(outcome.verdict == "unsure" for outcome in outcomes),
        },
    }


def _short(time: str | None) -> str:
    return time[:16].replace("T", " ") if time else "never"


def _estimate(estimate: dict[str, Any]) -> list[str]:
    if not all(estimate.values()):
        return []
    return [
        "  Judging each lesson as if it were new, it would",
        f"    junk wanted mail:  {Rate(**estimate['junked']).in_words()}",
        f"    miss spam:         {Rate(**estimate['missed']).in_words()}",
    ]


def _print(report: dict[str, Any]) -> None:
    daemon, users = report["daemon"], report["users"]
    since = f" since {_short(daemon['started'])} (pid {daemon['pid']})" if daemon["pid"] else ""
    stuck = f", but stuck since {_short(daemon['stuck_since'])}" if daemon["stuck_since"] else ""
    common.show(
        f"Daemon:   running{since}{stuck}" if daemon["running"] else "Daemon:   not running",
        f"Store:    {report['state_dir']}",
    )
    if server := report.get("server"):
        common.show(f"Server:   {_state(server)}")
    _print_accounts(report["accounts"])
    if len(users) > MOST_IN_FULL:
        _print_table(users)
        return
    for name, user in users.items():
        _print_user(name, user)


def _state(status: dict[str, str]) -> str:
    return status["state"] + (f": {status['detail']}" if status["detail"] else "")


def _print_accounts(accounts: dict[str, dict[str, str]]) -> None:
    alike = defaultdict(list)
    for name, account in accounts.items():
        state = _state(account)
        alike[state].append(name)
        if len(accounts) <= MOST_IN_FULL:
            how = f" ({account['action']}, model {account['user']})" if "user" in account else ""
            common.show(f"Account:  {name}{how}: {state}")
    for state, names in alike.items() if len(accounts) > MOST_IN_FULL else ():
        which = "" if state in ("watching", "stopped") else f" ({references.some(names)})"
        common.show(f"Accounts: {len(names):,}{which} {state}")


def _print_table(users: dict[str, dict[str, Any]]) -> None:
    width = max(map(len, users))
    titles = ("spam", "ham", "ready", "judged", "caught", "missed", "wrongly junked")

    def row(name: str, *cells: object) -> str:
        padded = (f"{cell:>{max(len(t), 6)}}" for cell, t in zip(cells, titles, strict=True))
        return f"{name:<{width}}  {'  '.join(padded)}"

    common.show("", f"Lessons held, and the last {RECORD_DAYS} days:", row("user", *titles))
    for name, user in users.items():
        record = (user["recent"][title.replace(" ", "_")] for title in titles[3:])
        common.show(row(name, user["spam"], user["ham"], "yes" if user["ready"] else "no", *record))
    common.show(
        *(f"Warning for {name}: {one}" for name, user in users.items() for one in user["warnings"]),
        "`mailfilter status --user NAME` shows more of one user.",
    )


def _print_user(name: str, user: dict[str, Any]) -> None:
    recent, needs = user["recent"], Lacking(user["missing"]).in_words()
    categories, guesses = (
        ", ".join(f"{count:,} {label}" for label, count in user[key].items())
        for key in ("categories", "guesses")
    )
    common.show(
        "",
        f"Model {name}: "
        + (
            f"not ready. It needs {needs}, and until then junks only near-copies"
            " and, on a shared server, what other users' models agree is spam."
            if needs
            else "ready"
        ),
        f"  Lessons:       {user['spam']:,} spam, {user['ham']:,} ham",
        *([f"  Categories:    {categories}"] if categories else []),
        *([f"  Guessed:       {guesses}"] if guesses else []),
        *_estimate(user["estimate"]),
        f"  Last learned:  {_short(user['last_lesson'])}",
        f"  Last {recent['days']} days:  {recent['judged']:,} judged, {recent['caught']:,}"
        f" caught, {recent['missed']:,} missed, {recent['wrongly_junked']:,} wrongly junked",
        *(f"  Warning:       {warning}" for warning in user["warnings"]),
    )
