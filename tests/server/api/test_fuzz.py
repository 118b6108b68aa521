"""Schemathesis against the OpenAPI document, on a real server with something in every table.

PostgreSQL refuses more values than SQLite does, so it is the one that shows a missing check.
"""

import json
from contextlib import contextmanager
from itertools import count

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from fedworth_client import Client
from fedworth_marketplace import audit
from tests.server.api.test_access import ROLES
from tests.support.market import SCHEMA, VALIDATION, node_key, play
from tests.support.market_server import enrol, serving, stock

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@contextmanager
def traded(folder, database):
    with serving(folder, database=database, guarded=True) as served:
        operator = served.operator
        served.roles = {"operator": served.home.operator_key(), "buyer": stock(served)}
        served.roles["contributor"] = operator.issue_key("Ada").key
        with Client(served.address, served.roles["buyer"]) as buyer:
            valuation = buyer.submit("pool", served.validation, budget=400)
        play(served.market, served.keys, [1, 1, 2])
        with Client(served.address, served.roles["contributor"]) as ada:
            ada.set_payment_details("Ada", "IBAN 1")
        served.roles["node"] = enrol(served, "Dee").key
        served.roles["auditor"] = operator.create_auditor("Audrey").key
        batch = operator.close_period()
        served.known = {
            "pool": "pool",
            "buyer": "Acme",
            "account": "Ben",
            "valuation": valuation.id,
            "batch": batch.id,
            "payment": batch.payments[0].id,
            "node": operator.nodes()[2].id,
        }
        yield served


def fuzz(served, examples):
    """Returns the statuses that were seen."""
    session, seen = requests.Session(), set()
    session.trust_env = False
    schema = schemathesis.openapi.from_dict(session.get(f"{served.address}/openapi.json").json())
    for result in schema.get_all_operations():
        operation = result.ok()
        role = next(role for role in served.roles if role in ROLES[operation.label])
        cases = st.one_of(operation.as_strategy(mode) for mode in GenerationMode)

        @settings(max_examples=examples, phases=[Phase.generate], suppress_health_check=HealthCheck)
        @given(cases, st.booleans(), st.just(role))
        def check(case, knowing, role):
            # Random names would end most requests at their first lookup.
            for part in (case.path_parameters, case.body) if knowing else ():
                if isinstance(part, dict):
                    part.update({name: served.known[name] for name in part.keys() & served.known})
            headers = {"Authorization": f"Bearer {served.roles[role]}"}
            answer = case.call(served.address, session=session, headers=headers, timeout=60)
            case.validate_response(answer, checks=CHECKS)
            seen.add(answer.status_code)
            if (case.path, answer.status_code) == ("/v1/keys", 201):
                made = answer.json()
                if made["name"] == "operator":
                    served.roles["operator"] = made["key"]

        check()
    return seen


def test_no_request_fails_the_server_or_breaks_its_document(tmp_path, postgres_url):
    with traded(tmp_path, postgres_url) as served:
        assert fuzz(served, examples=3) >= {200, 201, 404, 422}
        assert audit.verify_live(served.market.engine, served.market.verifier_key).settled == 1


def spoiled(document):
    """The document with one part at a time replaced by what a database or a codec may choke on."""
    yield from ("\ud800", "a\0", 10**30, float("inf"), [])
    if isinstance(document, dict):
        for name, part in document.items():
            yield from (document | {name: odd} for odd in spoiled(part))
    elif isinstance(document, list):
        yield from ([odd, *document[1:]] for odd in spoiled(document[0]))


def test_nothing_odd_within_a_valid_request_fails_the_server(tmp_path, postgres_url):
    """The document says nothing of the inside of schemas and settings, so no fuzzer gets there."""
    with traded(tmp_path, postgres_url) as served, requests.Session() as session:
        session.trust_env, sent = False, count()

        def post(role, path, **parts):
            headers = {"Authorization": f"Bearer {served.roles[role]}"}
            headers |= {"Idempotency-Key": str(next(sent))} | parts.pop("headers", {})
            answer = session.post(f"{served.address}/v1/{path}", headers=headers, **parts)
            assert answer.status_code < 500, (path, parts)

        for path, body in {
            "pools": {"name": "pool", "schema": SCHEMA, "licence": "MIT"},
            "nodes": {"secret": "s", "public_key": node_key()[1]},
            "reversals": {"entry": 4, "reason": "Why not?"},
            "log/checkpoints": {"checkpoint": "a\n\nb\n", "handovers": ["c"]},
        }.items():
            for odd in spoiled(body):
                if isinstance(odd, dict) and odd.get("name") == "pool":
                    odd["name"] = f"pool {next(sent)}"
                kind = {"Content-Type": "application/json"}
                post("operator", path, data=json.dumps(odd), headers=kind)
        settings = {
            "method": {"name": "delta", "band": [1, 2]},
            "model": {"name": "mlp", "hidden": [2]},
            "stop": "max_trainings(9)",
        }
        for odd in spoiled(settings):
            form = {"pool": "pool", "budget": 1, "settings": json.dumps(odd)}
            post("buyer", "valuations", data=form, files={"validation": VALIDATION})
