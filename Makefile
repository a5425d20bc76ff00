PYTHON ?= python3
BIN := .venv/bin
SERVERS := dovecot-imapd dovecot-lmtpd dovecot-sieve opendkim openssl postfix procmail spamc systemd time
# apt will not install Cyrus beside Dovecot, so it is unpacked into .venv instead.
UNPACKED_SERVERS := cyrus-common cyrus-imapd
# Debian 12 has promtool only inside the package of the server, which installing would start.
PROMTOOL := $(if $(filter 12.%,$(file < /etc/debian_version)),prometheus,promtool)

.PHONY: demo test lint faults

demo: .venv/demo
	@$(BIN)/python -m demo

test: .venv/dev .venv/cyrus .venv/promtool
	@.ci/install-packages $(SERVERS)
	$(BIN)/pytest --numprocesses 3 --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: .venv/dev
	@.ci/install-packages $(SERVERS)
	$(BIN)/pytest --full --timeout 0 --capture no tests/faults tests/imap/test_histories.py

.venv/cyrus: | $(BIN)/pip
	@.ci/unpack-packages $@ $(UNPACKED_SERVERS)

.venv/promtool: | $(BIN)/pip
	@.ci/unpack-packages $@ $(PROMTOOL)

# Debian ships part of Python's venv module as a package of its own.
$(BIN)/pip:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/install-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/demo .venv/dev: .venv/%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@$(BIN)/python -m compileall -q mailfilter
	@touch $@
