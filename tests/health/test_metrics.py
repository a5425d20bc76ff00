import http.client
import re
import socket
import subprocess
from contextlib import closing, contextmanager

import pytest

from demo.mail import make
from mailfilter import Filter
from mailfilter.config.load import load_settings
from mailfilter.config.settings import Metrics
from mailfilter.daemon import probes
from mailfilter.daemon.health import HealthThread
from mailfilter.daemon.metrics_server import MAX_CONNECTIONS, MetricsServer
from mailfilter.errors import ConfigError
from tests.support.programs import PROJECT, SERVICE, free_port
from tests.support.scraping import PROMTOOL, samples, scrape

ONLY_ANOTHER = 'allowed_networks = ["127.0.0.2/32"]'
RULES = SERVICE / "prometheus-alerts.yml"


@contextmanager
def serving(site, listen, more=""):
    site.configure(f'[metrics]\nlisten = "{listen}"\n{more}')
    with Filter.open(config=site.config) as filter_:
        health = HealthThread(filter_, dict)
        server = MetricsServer(filter_, filter_.settings.metrics, lambda: health)
        server.start()
        try:
            yield filter_, server
        finally:
            server.stop()
            server.join(5)


def status_of(port, path, source="127.0.0.1"):
    with closing(http.client.HTTPConnection("127.0.0.1", port, 5, (source, 0))) as client:
        client.request("GET", path)
        return client.getresponse().status


@pytest.mark.parametrize(
    "command",
    [["check", "rules", RULES], ["test", "rules", PROJECT / "tests/health/alerts_test.yml"]],
)
def test_the_alert_rules_pass_promtool(command):
    result = subprocess.run([PROMTOOL, *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_only_the_allowed_are_served_and_strangers_cannot_crowd_them_out(site):
    port = free_port()
    with serving(site, f"127.0.0.1:{port}", ONLY_ANOTHER) as (filter_, server):
        assert (status_of(port, "/metrics"), status_of(port, "/", "127.0.0.2")) == (403, 404)
        assert probes.probe_listener("metrics", filter_.settings.metrics)
        idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(MAX_CONNECTIONS + 1)]
        assert status_of(port, "/metrics", "127.0.0.2") == 200
        for connection in idle:
            connection.close()
        server.reconfigure(Metrics())
        assert status_of(port, "/metrics") == 200


def test_the_settings(site):
    assert load_settings(site.config).metrics is None
    site.configure('[metrics]\nlisten = "0.0.0.0:7832"')
    with pytest.raises(ConfigError, match=r"metrics\.allowed_networks"):
        load_settings(site.config)
    with serving(site, site.folder / "socket") as (filter_, _):
        assert probes.probe_listener("metrics", filter_.settings.metrics)


def test_what_is_counted_is_what_came_after_the_start_by_any_process(trained):
    port, missed, junked = free_port(), make("sly", 1), make("loud", 1)
    with serving(trained, f"http://127.0.0.1:{port}") as (daemon, _):
        for raw in (missed, junked):
            daemon.screen(raw, ["default"], "spamd")
        daemon.teach(missed, "spam")
        with Filter.open(trained.state) as command:
            command.teach(junked, "ham")
            command.teach(junked, 'ann@example.test"} 1')
        text = scrape(port)
        assert "example.test" not in text
        for found in (samples(text), samples(scrape(port))):
            assert {
                name: value for name, value in found.items() if "_total{" in name and value
            } == {
                'mailfilter_verdicts_total{verdict="ham",via="spamd"}': 1,
                'mailfilter_verdicts_total{verdict="spam",via="spamd"}': 1,
                'mailfilter_lessons_total{label="ham",source="user"}': 1,
                'mailfilter_lessons_total{label="spam",source="user"}': 1,
                'mailfilter_lessons_total{label="category",source="user"}': 1,
                'mailfilter_corrections_total{kind="missed"}': 1,
                'mailfilter_corrections_total{kind="wrongly_junked"}': 1,
            }
        assert found['mailfilter_verdict_seconds_sum{via="spamd"}'] > 0
        assert found["mailfilter_store_bytes"] >= (trained.state / "mailfilter.db").stat().st_size
    declared = set(re.findall(r"# TYPE (\w+)", text))
    manual = (PROJECT / "docs/monitoring.md").read_text()
    assert {name for name in declared if "_process_" not in name and name not in manual} == set()
    used = set(re.findall(r"mailfilter_\w+", RULES.read_text()))
    assert {name.removesuffix("_bucket") for name in used} <= declared


def test_a_scrape_works_while_the_store_does_not(site):
    site.state.mkdir()
    (site.state / "mailfilter.db").write_bytes(b"damaged" * 1000)
    port = free_port()
    with serving(site, f"127.0.0.1:{port}"):
        assert samples(scrape(port))["mailfilter_store_up"] == 0
