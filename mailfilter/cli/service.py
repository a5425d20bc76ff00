"""The `service` command."""

import getpass
import os
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from typing import Final

import click

from mailfilter.cli import common
from mailfilter.config.credentials import check_private, credential_name
from mailfilter.config.settings import SYSTEM_STATE, Settings, user_config
from mailfilter.errors import ConfigError, MailfilterError

UNIT: Final = "mailfilter.service"
# The system unit's sandbox hides these.
_HIDDEN_FOLDERS: Final = ("/root", "/home", "/tmp", "/var/tmp", "/run/user")

_scope_option = click.option(
    "--scope",
    type=click.Choice(["system", "user"]),
    help="system for root, and user for others, by default.",
)
_folder_option = click.option(
    "--unit-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Instead of systemd's own folder.",
)


@click.group()
def service() -> None:
    """Install or remove the systemd service.

    \b
    Example:
      mailfilter service install
    """


@service.command()
@_scope_option
@_folder_option
@click.option("--no-start", is_flag=True, help="Only write the unit.")
@common.config_option
def install(scope: str | None, unit_dir: Path | None, no_start: bool) -> None:
    """Write the unit, enable it and start it. Run it again after adding an account or upgrading.

    \b
    Example:
      mailfilter service install
    """
    system = _is_system(scope)
    config, settings = common.config_path(), common.settings()
    if config is None or not (settings.logins or settings.listeners):
        raise ConfigError("there is nothing to run yet: start with `mailfilter init`")
    check_private(config, settings)
    obstacles = _obstacles(config, settings) if system else []
    if obstacles and not no_start:
        raise ConfigError(obstacles[0])
    for obstacle in obstacles:
        common.note(obstacle)

    path = _unit_path(unit_dir, system=system)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(unit_text(config, settings, system=system))
    common.show(f"Wrote {path}")
    if not no_start:
        for action in (["daemon-reload"], ["enable", UNIT], ["restart", UNIT]):
            _systemctl(*action, system=system)
        journal = f"journalctl {'-u' if system else '--user-unit'} mailfilter"
        common.show(
            "The service is running. See how it does with `mailfilter status`,",
            f"and its log with `{journal}`.",
        )
    if not system and (no_start or _failure("loginctl", "enable-linger")):
        common.show(
            f"To keep it running after you log out: sudo loginctl enable-linger {getpass.getuser()}"
        )


@service.command()
@_scope_option
@_folder_option
def uninstall(scope: str | None, unit_dir: Path | None) -> None:
    """Stop the service and remove its unit. The settings and the store stay.

    \b
    Example:
      mailfilter service uninstall
    """
    system = _is_system(scope)
    path = _unit_path(unit_dir, system=system)
    if not path.exists():
        raise MailfilterError(f"there is no {path}")
    _systemctl("disable", "--now", UNIT, system=system)
    path.unlink()
    _systemctl("daemon-reload", system=system)
    common.show(f"Removed {path}")


def is_installed(config: Path) -> bool:
    """Whether a unit in systemd's own folders runs the daemon with these settings."""
    units = (_unit_path(None, system=system) for system in (True, False))
    command = f" {_command_line(str(config), 'run')}\n"
    return any(os.access(unit, os.R_OK) and command in unit.read_text() for unit in units)


def unit_text(config: Path, settings: Settings, *, system: bool) -> str:
    template = files("mailfilter.service") / (UNIT if system else "mailfilter-user.service")
    # -P keeps the working folder, where anyone's `mailfilter` may lie, off the import path.
    words = (sys.executable, "-P", "-m", "mailfilter", "--config", str(config), "run")
    lines = [f"ExecStart={_command_line(*words)}"]
    if system:
        for account in settings.logins:
            if account.password_file and account.password_file.exists():
                source = str(account.password_file).replace("%", "%%")
                lines.append(f"LoadCredential={credential_name(account)}:{source}")
    elif any(one.password_command or one.oauth2_token_command for one in settings.logins):
        # The user's service manager has a shorter PATH than the shell that tried the command.
        lines.append(f"Environment={_quoted('PATH=' + os.environ.get('PATH', os.defpath))}")
    return re.sub(r"(?m)^ExecStart=.*", lambda _: "\n".join(lines), template.read_text())


def _obstacles(config: Path, settings: Settings) -> list[str]:
    """What the system service, which runs sandboxed as a user of its own, could not reach."""
    found = []
    if any(map(_is_hidden, (Path(sys.executable), Path(sys.executable).resolve(), Path(__file__)))):
        found.append(
            "the system service cannot reach this installation. Install for all users, with"
            " `PIPX_HOME=/opt/pipx PIPX_BIN_DIR=/usr/local/bin pipx install`, or use --scope user"
        )
    if _is_hidden(config) or not config.stat().st_mode & 0o004:
        found.append(
            f"the system service cannot read {config}. Keep the settings in /etc/mailfilter,"
            " readable by all, and each password in a file, as `mailfilter password` does"
        )
    if settings.state_dir != SYSTEM_STATE:
        found.append(
            f'the system service can write only to {SYSTEM_STATE}: set state_dir = "{SYSTEM_STATE}"'
        )
    found += [
        f"the system service cannot read {account.ca_file}: copy it to /etc/mailfilter"
        for account in settings.logins
        if account.ca_file and _is_hidden(account.ca_file)
    ]
    return found


def _is_hidden(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _HIDDEN_FOLDERS)


def _is_system(scope: str | None) -> bool:
    return scope == "system" if scope else os.geteuid() == 0


def _unit_path(unit_dir: Path | None, *, system: bool) -> Path:
    usual = Path("/etc/systemd/system") if system else user_config().parents[1] / "systemd/user"
    return (unit_dir or usual) / UNIT


def _command_line(*words: str) -> str:
    return " ".join(map(_quoted, words)).replace("$", "$$")


def _quoted(word: str) -> str:
    word = word.replace("%", "%%")
    is_plain = re.fullmatch(r"[\w@%+=:,./-]+", word)
    return word if is_plain else '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'


def _systemctl(*arguments: str, system: bool) -> None:
    command = ("systemctl", *([] if system else ["--user"]), *arguments)
    if cause := _failure(*command):
        raise MailfilterError(
            f"`{' '.join(command)}` failed: {cause} (without systemd, use `mailfilter run`)"
        )


def _failure(*command: str) -> str | None:
    """Run it. Returns why it failed, if it did."""
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False
        )
    except OSError as error:
        return error.strerror
    said = " ".join(result.stderr.split())
    return (said or f"status {result.returncode}") if result.returncode else None
