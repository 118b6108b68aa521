import json
import logging
import signal
import sys

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy.exc import OperationalError

from fedworth.errors import InputError
from fedworth.proofs import Invitation
from fedworth_client import Client, join
from fedworth_marketplace.parties import pools
from fedworth_server.config.settings import load_settings
from fedworth_server.observability import logs
from tests.server.api.test_api import assert_problem
from tests.support.live import eventually
from tests.support.market import SCHEMA, node_key
from tests.support.market_server import serving, stock
from tests.support.processes import line_with, started


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_option_beats_the_environment_which_beats_the_file(tmp_path, monkeypatch, encoding):
    text = 'home = "märkt"\r\nport = 1\r\nfleet_port = 1\r\nmax_players = 1\r\n'
    (file := tmp_path / "fedworth.toml").write_bytes(text.encode(encoding))
    monkeypatch.setenv("FEDWORTH_PORT", "2")
    monkeypatch.setenv("FEDWORTH_FLEET_PORT", "2")
    settings = load_settings(file, port=3, fleet_port=None)
    assert (settings.port, settings.fleet_port, settings.limits.max_players) == (3, 2, 1)
    assert settings.home == tmp_path / "märkt"


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("fleet-port = 1", "Did you mean `fleet_port`"),
        ("port = 70000", "fedworth.toml, `port`: .* 65535"),
        ("port = true", "`port`"),
        ("[server]\nport = 1", "without a heading"),
        ("database = postgresql://me:sesame@db/market", "not TOML: .* line 1"),
        ('database = ["sesame"]', "`database`"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(tmp_path, text, why):
    (file := tmp_path / "fedworth.toml").write_text(text)
    with pytest.raises(InputError, match=why) as refusal:
        load_settings(file)
    assert "sesame" not in str(refusal.value)


def test_metrics_readiness_and_failures(tmp_path, monkeypatch, caplog):
    with (
        serving(tmp_path) as served,
        httpx.Client(base_url=served.address, trust_env=False, timeout=60) as http,
    ):
        with Client(served.address, stock(served)) as buyer:
            buyer.submit("pool", served.validation, budget=1)
        http.headers["Authorization"] = f"Bearer {served.home.operator_key()}"
        assert_problem(http.get("/v1/pools/Secret"), 404, "no pool")
        assert_problem(http.get("/v1/nothing"), 404, "no such route")
        assert_problem(http.patch("/v1/pools"), 405, "other methods")
        served.statistics.rounds = 7
        text = http.get("/metrics").text
        samples = {
            (sample.name, *sorted(sample.labels.values())): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }
        assert samples["fedworth_requests_total", "/v1/pools/{pool}", "404", "GET"] == 1
        assert samples["fedworth_valuations", "queued"] == 1
        assert (samples["fedworth_log_entries",], samples["fedworth_rounds_total",]) == (6, 7)
        assert "Secret" not in text

        assert http.get("/readyz").json() == {"status": "ok"}
        served.statistics.alive = False
        assert_problem(http.get("/readyz"), 503, "coordinator")
        for fault, status in (
            (OperationalError("", {}, OSError("cause")), 503),
            (KeyError("cause"), 500),
        ):

            def fail(*_, fault=fault):
                raise fault

            monkeypatch.setattr(pools, "page", fail)
            assert_problem(failed := http.get("/v1/pools"), status, "The server")
            assert "cause'" not in failed.text
        assert f"Request {failed.headers['X-Request-Id']} failed" in caplog.text


def test_what_an_exception_quotes_of_a_secret_is_left_out():
    try:
        raise ValueError("fwk_sesame fwi1_sesame postgresql://me:sesame@db/m?password=sesame")
    except ValueError:
        record = logging.LogRecord("x", logging.ERROR, "", 0, "%s", ("fwk_sesame",), sys.exc_info())
    for formatter in (logs._Json(), logs._Text()):
        assert "sesame" not in formatter.format(record)
        assert "@db/m" in formatter.format(record)


def test_a_server_runs_from_a_file_logs_json_without_secrets_and_stops_on_sigterm(tmp_path):
    (tmp_path / "secret").write_text("open sesame")
    (tmp_path / "fedworth.toml").write_text(
        'home = "home"\nport = 0\nfleet_port = 0\ndevice = "cpu"\n'
        'passphrase_file = "secret"\nlog_level = "debug"\nmax_players = 9\n'
    )
    with started("serve", "--config", tmp_path / "fedworth.toml") as server:
        address = line_with(server.stdout, "API:").split()[-1]
        key = (tmp_path / "home" / "operator.key").read_text().strip()
        with Client(address, key) as operator:
            assert operator.marketplace().limits["max_players"] == 9
            operator.create_pool("pool", SCHEMA)
            code = operator.invite("pool", "Cleveland").code
            secrets = [key, code, Invitation.decode(code).secret, join(code, node_key()[1]).key]
            secrets += [operator.create_buyer("Acme").key, "sesame", "Cleveland"]
        httpx.get(f"{address}/v1/pools/{key}?key={key}", trust_env=False, timeout=60)
        eventually(lambda: httpx.get(f"{address}/readyz", trust_env=False, timeout=60).is_success)
        server.send_signal(signal.SIGTERM)
        _, logged = server.communicate(timeout=60)
    assert server.returncode == 0
    lines = [json.loads(line) for line in logged.splitlines()]
    assert lines[-1]["message"] == "The server stopped."
    (created,) = (line for line in lines if line["message"] == "POST /v1/buyers 201")
    assert created["caller"].startswith("operator_")
    assert not [secret for secret in secrets if secret in logged]
    assert [b"ENCRYPTED" in p.read_bytes() for p in (tmp_path / "home").glob("*-key.pem")] == [
        True
    ] * 3
