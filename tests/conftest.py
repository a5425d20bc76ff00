import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from mailfilter import Filter
from tests.support.dovecot import BARE, Dovecot
from tests.support.programs import Installation
from tests.support.rig import Rig, teach_basics

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the fault harness at full size")


@pytest.fixture
def scale(request):
    """scale(quick, full)"""
    return lambda quick, full: full if request.config.getoption("--full") else quick


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    """No test may find the settings or store of whoever runs it."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg-config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))
    for name in ("MAILFILTER_CONFIG", "STATE_DIRECTORY", "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def root():
    if os.geteuid():
        assert not os.environ.get("CI"), "CI must run as root, or these tests would be left out"
        pytest.skip("needs root")


@pytest.fixture(scope="session")
def dovecot():
    with Dovecot() as server:
        yield server


@pytest.fixture(scope="session")
def bare_dovecot():
    """Without MOVE, IDLE, UIDPLUS or CONDSTORE."""
    with Dovecot(BARE) as server:
        yield server


@pytest.fixture(params=["dovecot", "bare_dovecot"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def empty(server, tmp_path):
    """An account with no mail, whose daemon has not started yet."""
    with Rig(server, tmp_path) as rig:
        yield rig


@pytest.fixture
def rig(empty):
    """An account whose daemon has seeded itself."""
    return empty.seed().sync()


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path) as installation:
        yield installation


@pytest.fixture(scope="session")
def _trained_state(tmp_path_factory):
    state = tmp_path_factory.mktemp("trained") / "state"
    with Filter.open(state) as filter_:
        teach_basics(filter_)
    return state


@pytest.fixture
def trained(site, _trained_state):
    shutil.copytree(_trained_state, site.state)
    return site
