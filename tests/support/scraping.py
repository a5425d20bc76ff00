"""Read a daemon's metrics."""

import http.client
from contextlib import closing

from tests.support.programs import PROJECT

# `make test` unpacks it.
PROMTOOL = PROJECT / ".venv/promtool/usr/bin/promtool"


def scrape(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, 30)) as client:
        client.request("GET", "/metrics")
        return client.getresponse().read().decode()


def samples(text):
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, _, value in lines}
