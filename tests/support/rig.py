"""The real scanner on a real server, driven step by step, with a clock that tests can turn."""

from demo.mail import make
from mailfilter.config.load import parse_settings
from mailfilter.filter import Filter, Search, Task
from mailfilter.imap.observe.download import Downloader
from mailfilter.imap.observe.scanner import PAUSE_SECONDS, Scanner
from mailfilter.message.parse import parse
from mailfilter.units import DAY
from tests.support.person import SEEN, Person
from tests.support.programs import account_table

# Dovecot refuses dates in the future, so a story starts in the past. It is always the same moment.
STORY_BEGINS = 1_700_000_000.0
TICK_SECONDS = 1e-4


def lesson_of(filter_, raw, task="spam", user="default"):
    """The label and source of the message's lesson, if it has one."""
    rows = filter_._db.run(
        "SELECT label, source FROM lessons JOIN messages ON messages.id = message"
        " JOIN models ON models.id = model WHERE identity = ? AND task = ? AND models.user = ?",
        parse(raw).identity,
        task,
        user,
    )
    return rows[0] if rows else None


def model_of(filter_, task="spam", user="default"):
    with filter_._models.of(user, Task(task)).model() as model:
        return model


def teach_basics(filter_, count=40, user="default"):
    for number in range(count):
        filter_.teach(make("ham", number), "ham", user)
        filter_.teach(make("spam", number), "spam", user)


class Rig(Person):
    def __init__(self, server, folder, username=None, **account):
        self.now = STORY_BEGINS
        super().__init__(server.port, username or server.new_user(), self._tick)
        self.server, self.folder = server, folder
        self.scanner = self.filter = None
        self.configure(**account)

    def __exit__(self, *_):
        self.stop()
        self.filter.close()
        super().__exit__()

    def _tick(self):
        """The real time plays no part, so a story goes the same way on a busy machine."""
        self.now += TICK_SECONDS
        return self.now

    def configure(self, top="", port=None, **account):
        port = port or self.server.port
        self.stop()
        if self.filter:
            self.filter.close()
        text = f'state_dir = "state"\n{top}\n{account_table(port, self.username, **account)}'
        settings = parse_settings(text, self.folder / "config.toml")
        self.account = settings.account[0]
        self.filter = Filter(settings, clock=self.clock)
        self.downloader = Downloader(
            self.account.name, self.filter.account_store(self.account).as_known
        )

    def seed(self, count=40, junk="Junk"):
        for number in range(count):
            self.receive(make("ham", number), flags=[SEEN], days_old=10)
            self.receive(make("spam", number), junk, days_old=10)
        return self

    def change_server(self, **account):
        """To an empty mailbox with another login. Returns the mail that there is to upload."""
        everything = self.download_all()
        self.username = self.server.new_user()
        self.log_in()
        self.configure(**account)
        return everything

    def stop(self):
        if self.scanner:
            self.scanner.mailbox.close()
        self.scanner = None

    def connect(self):
        if not self.scanner:
            self.scanner = Scanner(self.filter, self.account, self.downloader)
            self.scanner.first_scan.take()
        return self.scanner

    def sync(self):
        """Run the daemon's steps until it has nothing left to do."""
        scanner = self.connect()
        for _ in range(20):
            while scanner.look():
                pass
            list(scanner.survey())
            list(scanner.first_scan.index_older())
            self.now += PAUSE_SECONDS
            if not (scanner.stirred or scanner.unsettled):
                return self
        raise AssertionError("the scanner never came to rest")

    def wait(self, days):
        self.now += days * DAY
        return self.sync()

    def deliver(self, *arguments, **options):
        raw = self.receive(*arguments, **options)
        self.sync()
        return raw

    def move(self, *arguments):
        self.drag(*arguments)
        self.sync()

    def lesson(self, raw, task="spam"):
        return lesson_of(self.filter, raw, task)

    def held(self):
        held = self.filter._models.of("default").held()
        return held["spam"], held["ham"]

    def ledger(self):
        """Every lesson and every sender's standing."""
        run = self.filter._db.run
        lessons = run("SELECT model, message, label, source, rescue, time FROM lessons")
        return sorted(lessons), run("SELECT * FROM senders ORDER BY user, address")

    def users_lessons(self):
        return self.filter.records.summary("default").sources["user"]

    def events(self, **conditions):
        return self.filter.records.history(Search(**conditions))
