"""A throwaway Dovecot 2.3 or 2.4 on loopback. Any user can log in, with the password "secret"."""

import functools
import grp
import itertools
import os
import pwd
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from demo.server import is_listening, wait_for
from tests.support.programs import SERVICE, free_port, program

BARE = "IMAP4rev1 LITERAL+"

_CONFIG = """
{for_version}
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/dovecot.log
protocols = imap lmtp
listen = 127.0.0.1
hostname = dovecot.example.test
postmaster_address = postmaster@example.test
default_login_user = {login}
default_internal_user = {internal}
default_internal_group = {internal_group}
first_valid_uid = 1
auth_mechanisms = {mechanisms}
auth_failure_delay = 0
mail_fsync = never
namespace inbox {{
  inbox = yes
{namespace}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
{shipped}
{extra}
"""
_FOR_VERSION = {
    "2.3": """
ssl_cert = <{folder}/cert.pem
ssl_key = <{folder}/key.pem
mail_location = maildir:~/Maildir
mail_plugins = quota
{capabilities}
passdb {{
  driver = passwd-file
  args = {folder}/users
  mechanisms = plain login
}}
passdb {{
  driver = static
  args = password=secret
  mechanisms = plain login
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
  default_fields = uid={owner} gid={group} home={folder}/mail/%Ln
}}
userdb {{
  driver = static
  args = allow_all_users=yes uid={owner} gid={group} home={folder}/mail/%Ln
}}
plugin {{
  quota = maildir
}}
""",
    "2.4": """
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
ssl_server_cert_file = {folder}/cert.pem
ssl_server_key_file = {folder}/key.pem
mail_driver = maildir
mail_home = {folder}/mail/%{{user | username | lower}}
mail_path = ~/Maildir
mail_uid = {owner}
mail_gid = {group}
mail_plugins = quota
{capabilities}
passdb passwd-file {{
  passwd_file_path = {folder}/users
}}
passdb static {{
  passdb_static_password = secret
}}
userdb passwd-file {{
  passwd_file_path = {folder}/users
}}
userdb static {{
  userdb_static_allow_all_users = yes
}}
quota user {{
  driver = maildir
}}
""",
}
_QUOTA = {"2.3": "userdb_quota_rule=*:messages=1000", "2.4": "userdb_quota_message_count=1000"}
_USERS = """accent@example.test:{{PLAIN}} pä ss wörd ::::::
small@example.test:{{PLAIN}}secret::::::{quota}
"""
_OAUTH2 = "tokeninfo_url = {url}\nactive_attribute = active\nactive_value = true\n"


@functools.cache
def version():
    found = subprocess.check_output([program("dovecot"), "--version"], text=True)[:3]
    assert found in _FOR_VERSION, f"the tests have no settings for Dovecot {found}"
    return found


def mailboxes(**special_uses):
    return "".join(
        f'mailbox "{name}" {{\n auto = subscribe\n special_use = \\{use}\n}}\n'
        for use, name in special_uses.items()
    )


USUAL_FOLDERS = "separator = /\n" + mailboxes(
    Junk="Junk", Trash="Trash", Sent="Sent", Archive="Archive"
)


def make_certificate(folder):
    subprocess.run(
        f"{program('openssl')} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
        " -days 2 -subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
        " -keyout key.pem -out cert.pem".split(),
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return folder / "cert.pem"


class Dovecot:
    def __init__(
        self,
        capabilities="",
        namespace=USUAL_FOLDERS,
        extra="",
        mechanisms="plain login",
        token_url="",
    ):
        """`token_url` is asked whether an OAuth2 token, put at its end, is active."""
        # Not under pytest's own folder, which other users cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="dovecot"))
        self.folder.chmod(0o755)
        self.port, self.tls_port, self.lmtp_port = free_port(), free_port(), free_port()
        self.certificate = make_certificate(self.folder)
        self.lmtp_socket = self.folder / "run/lmtp"
        self._numbers = itertools.count()
        root = os.geteuid() == 0
        self.owner = pwd.getpwnam("nobody") if root else pwd.getpwuid(os.geteuid())
        group = grp.getgrgid(self.owner.pw_gid).gr_name
        (self.folder / "mail").mkdir()
        shutil.copy(SERVICE / "mailfilter.sieve", self.folder / "mail/mailfilter.sieve")
        os.chown(self.folder / "mail", self.owner.pw_uid, self.owner.pw_gid)
        (self.folder / "users").write_text(_USERS.format(quota=_QUOTA[version()]))
        shipped = (SERVICE / f"dovecot-{version()}.conf").read_text()
        if namespace != USUAL_FOLDERS:
            shipped = re.sub(r"(?ms)^namespace inbox .*?^}", "", shipped)
        values = {"folder": self.folder, "owner": self.owner.pw_name, "group": group}
        (self.folder / "dovecot.conf").write_text(
            _CONFIG.format(
                **values,
                for_version=_FOR_VERSION[version()].format(
                    **values,
                    capabilities=capabilities and f"imap_capability = {capabilities}",
                ),
                shipped=shipped.replace("/etc/dovecot", f"{self.folder}/mail"),
                port=self.port,
                tls_port=self.tls_port,
                lmtp_port=self.lmtp_port,
                login="dovenull" if root else self.owner.pw_name,
                internal="dovecot" if root else self.owner.pw_name,
                internal_group="dovecot" if root else group,
                namespace=namespace,
                mechanisms=mechanisms,
                extra=extra + (token_url and self._oauth2(token_url, mechanisms)),
            )
        )

    def _oauth2(self, url, mechanisms):
        settings, path = _OAUTH2.format(url=url), self.folder / "oauth2.conf"
        if version() == "2.4":
            return f"oauth2 {{\n{settings}introspection_mode = auth\n}}"
        path.write_text(settings)
        return f"passdb {{\n driver = oauth2\n mechanisms = {mechanisms}\n args = {path}\n}}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        command = [program("dovecot"), "-F", "-c", self.folder / "dovecot.conf"]
        self._process = subprocess.Popen(command, start_new_session=True)
        wait_for(lambda: self._process.poll() is not None or is_listening(self.port), "Dovecot")
        assert self._process.poll() is None, "Dovecot did not start"

    def stop(self):
        # A mail process with a client would outlive its master by half a minute.
        os.killpg(self._process.pid, 9)
        self._process.wait()
        (self.folder / "run/master.pid").unlink(missing_ok=True)
        wait_for(lambda: not is_listening(self.port), "Dovecot to stop")

    def new_user(self):
        return f"user{next(self._numbers)}@example.test"

    def maildir(self, user, folder="INBOX"):
        top = self.folder / "mail" / user.partition("@")[0] / "Maildir"
        return top if folder == "INBOX" else top / f".{folder}"

    def doveadm(self, *arguments):
        command = [program("doveadm"), "-c", self.folder / "dovecot.conf", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def renumber(self, user, folder):
        """Lose the folder's UIDs, as a migration or a restored backup does."""
        for path in self.maildir(user, folder).glob("dovecot*"):
            if path.name.startswith(("dovecot.index", "dovecot-uidlist")):
                path.unlink()
        for path in self.maildir(user).glob("dovecot.list.index*"):
            path.unlink()

    def drop(self, user, raw):
        """Deliver to the inbox behind Dovecot's back, as Postfix or procmail can."""
        path = self.maildir(user) / "new" / f"{int(time.time())}.{next(self._numbers)}.test"
        path.write_bytes(raw)
        os.chown(path, self.owner.pw_uid, self.owner.pw_gid)

    def fill(self, user, folder, messages, *, seen=True, date=None):
        """Write straight to the Maildir, which is far quicker than APPEND."""
        cur = self.maildir(user, folder) / "cur"
        for raw in messages:
            path = cur / f"1.{next(self._numbers):09}.test,S={len(raw)}:2,{'S' * seen}"
            path.write_bytes(raw)
            os.chown(path, self.owner.pw_uid, self.owner.pw_gid)
            if date:
                os.utime(path, (date, date))
