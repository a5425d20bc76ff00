"""The `status` command."""

import json
from typing import Any, Final

import click

from mailfilter.cli import common
from mailfilter.config.settings import DEFAULT_USER
from mailfilter.daemon.lock_and_status import running_daemon
from mailfilter.filter import Filter
from mailfilter.filter.scale import Lacking, Rate
from mailfilter.units import DAY

RECORD_DAYS: Final = 30


@click.command()
@common.json_option
@common.user_option
@common.config_option
def status(as_json: bool) -> None:
    """Show whether the daemon is alive, each account's state, and the recent record.

    \b
    Example:
      mailfilter status
    """
    with common.open_filter() as filter_:
        settings = filter_.settings
        names = [account.user for account in settings.account] + filter_.records.users()
        if named := common.named_user():
            names = [named]
        elif settings.proxy or settings.spamd or settings.milter or not settings.account:
            names.append(DEFAULT_USER)
        users = {name: _user_status(filter_, name) for name in dict.fromkeys(names)}
    assert settings.state_dir is not None
    daemon = running_daemon(settings.state_dir)
    unheard = {"state": "stopped" if daemon is None else "unknown", "detail": ""}
    published = (daemon or {}).get("accounts", {})
    report = {
        "daemon": {
            "running": daemon is not None,
            "pid": (daemon or {}).get("pid"),
            "started": common.iso_time((daemon or {}).get("started")),
        },
        "state_dir": str(settings.state_dir),
        "accounts": {
            account.name: (
                published.get(account.name, unheard)
                | {
                    "user": account.user,
                    "action": account.action,
                }
            )
            for account in settings.account
        },
        "users": users,
    }
    if as_json:
        click.echo(json.dumps(report))
    else:
        _print(report)


def _user_status(filter_: Filter, user: str) -> dict[str, Any]:
    labels, sources, categories, newest, scale, junked, missed = filter_.records.summary(user)
    outcomes = filter_.records.outcomes(user, filter_.clock() - RECORD_DAYS * DAY)
    return {
        "spam": labels["spam"],
        "ham": labels["ham"],
        "ready": scale.ready,
        "missing": scale.missing,
        "estimate": {"junked": junked and junked._asdict(), "missed": missed and missed._asdict()},
        "sources": sources,
        "categories": categories,
        "last_lesson": common.iso_time(newest),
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
    daemon = report["daemon"]
    since = f" since {_short(daemon['started'])} (pid {daemon['pid']})" if daemon["pid"] else ""
    common.show(
        f"Daemon:   running{since}" if daemon["running"] else "Daemon:   not running",
        f"Store:    {report['state_dir']}",
    )
    for name, account in report["accounts"].items():
        detail = f": {account['detail']}" if account["detail"] else ""
        common.show(
            f"Account:  {name} ({account['action']}, model {account['user']}):"
            f" {account['state']}{detail}"
        )
    for name, user in report["users"].items():
        recent = user["recent"]
        needs = Lacking(user["missing"]).in_words()
        categories = ", ".join(f"{count:,} {label}" for label, count in user["categories"].items())
        common.show(
            "",
            f"Model {name}: "
            + (
                f"not ready. It needs {needs}, and until then junks only near-copies."
                if needs
                else "ready"
            ),
            f"  Lessons:       {user['spam']:,} spam, {user['ham']:,} ham",
            *([f"  Categories:    {categories}"] if categories else []),
            *_estimate(user["estimate"]),
            f"  Last learned:  {_short(user['last_lesson'])}",
            f"  Last {recent['days']} days:  {recent['judged']:,} judged, {recent['caught']:,}"
            f" caught, {recent['missed']:,} missed, {recent['wrongly_junked']:,} wrongly junked",
        )
