"""A coordinator's scores are challenged on real nodes, and replayed offline."""

import itertools
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fedworth.engine.challenge.transcript import Recorder, Transcript
from fedworth.errors import VerificationError
from fedworth.valuation import recompute
from fedworth_cli.main import main
from fedworth_client import ApiError, Client
from fedworth_client.node import consent
from fedworth_marketplace import audit
from fedworth_marketplace.db.records import now
from fedworth_marketplace.valuations import challenges, leases, retention
from fedworth_server.jobs import challenge, runner
from fedworth_server.jobs.context import JobInterruptedError
from fedworth_server.jobs.roster import Roster
from fedworth_server.replay.checking import replay
from tests.support.browsing import Visitor
from tests.support.live import live_marketplace
from tests.support.logs import Export

TREES = {"name": "trees", "trees": 3, "depth": 2, "learning_rate": 0.5}
MLP = {"name": "mlp", "hidden": [4], "rounds": 2}


def rows(count, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, count)).round(3)
    return pd.DataFrame({"a": a, "b": b, "y": (a + b + rng.normal(size=count) > 0).astype(int)})


VALIDATION = rows(200, 9)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """`live.change` alters the last node's replies."""
    with live_marketplace(tmp_path_factory.mktemp("challenges")) as live:
        live.pool(
            "pool", VALIDATION, "y", payout_rule="steady", challenges=6, buyers_choose_seed=True
        )
        live.change = None
        for at in range(3):
            live.run(live.join("pool", f"c{at}", rows(60 + 20 * at, at)))
        live.last = live.join("pool", "last", rows(70, 3))
        live.run(live.last, lambda task, reply: live.change(task, reply) if live.change else reply)
        live.auditor_key = live.operator.create_auditor("Audrey").key
        yield live


def fetch(live, ended, folder):
    assert ended.state == "settled", ended.reason
    with Client(live.server.address, live.auditor_key) as auditor:
        auditor.export(folder / "export")
        auditor.transcript(ended.id, folder / "transcript.zip")
    return folder / "export", live.server.home.market.verifier_key, folder / "transcript.zip"


def exported(live, folder):
    market = live.server.home.market
    audit.export(market.engine, folder)
    return Export(SimpleNamespace(market=market, verifier_key=market.verifier_key), folder)


@pytest.mark.parametrize(
    "order",
    [
        {"model": "logistic", "metric": "auc"},
        {"model": "ridge"},
        {"model": TREES, "base": rows(30, 7)},
        {"model": MLP | {"strategy": "sequential"}},
        {"model": MLP, "method": "classwise", "max_trainings": 64},
    ],
    ids=["logistic", "ridge", "trees", "sequential", "classwise"],
)
def test_an_honest_coordinators_scores_replay(live, tmp_path, order):
    # With some seeds so small a network helps nobody. The challenge is drawn anew all the same.
    found = replay(*fetch(live, live.order("pool", VALIDATION, seed=3, **order), tmp_path))
    assert (found.challenged, found.due, found.unchecked, found.drops) == (6, 6, [], 0)


def test_a_replay_takes_the_zip_that_the_console_gives(live, tmp_path):
    _, key, transcript = fetch(live, live.order("pool", VALIDATION, model="ridge"), tmp_path)
    sent = Visitor(live.server.address, live.auditor_key).get("/ledger/export.zip").response
    (tmp_path / "export.zip").write_bytes(sent.content)
    assert replay(tmp_path / "export.zip", key, transcript).challenged == 6


def edited(change):
    def payable(result):
        return recompute(replace(result.evidence, **change(result.evidence)))

    return payable


def reweighed(roster, owner, cap):
    return 0.5 if owner == roster.owners[0] else 1.0


def on_other_rows(prepare):
    return lambda settings, schema, _, *rest: prepare(
        settings, schema, (rows(200, 5).to_csv(index=False).encode(), "other"), *rest
    )


LIES = {
    "utilities": (
        (
            runner,
            "payable",
            edited(lambda e: {"utilities": e.utilities + 0.01 * (1 + e.coalitions[:, 0])}),
        ),
        "do not have their recorded scores",
    ),
    "errors": (
        (runner, "payable", edited(lambda e: {"resampled": e.resampled * np.float32(2)})),
        "do not have their recorded scores",
    ),
    "weights": ((Roster, "_weight", reweighed), "never sent a request|recorded scores"),
    "validation": ((runner, "prepare", on_other_rows(runner.prepare)), "another validation set"),
}


@pytest.mark.parametrize(("lie", "why"), LIES.values(), ids=LIES)
def test_a_lie_that_passes_the_audit_fails_the_replay(live, tmp_path, monkeypatch, lie, why):
    with monkeypatch.context() as patch:
        patch.setattr(*lie)
        export, key, archive = fetch(live, live.order("pool", VALIDATION), tmp_path)
    assert audit.verify(export, key).settled
    with pytest.raises(VerificationError, match=why):
        replay(export, key, archive)


def test_replies_that_the_coordinator_made_up_are_not_signed(live, tmp_path, monkeypatch):
    def forged(transcript, honest=Transcript.to_bytes):
        transcript.nodes[1].rounds[-1].reply["losses"].add_(1)
        return honest(transcript)

    monkeypatch.setattr(Transcript, "to_bytes", forged)
    with pytest.raises(VerificationError, match="did not sign"):
        replay(*fetch(live, live.order("pool", VALIDATION), tmp_path))


def test_a_node_gives_no_nonce_before_the_commitment_is_logged(live, monkeypatch):
    def unlogged(*given, honest=challenges.commit, **more):
        entry, evidence = honest(*given, **more)
        return entry.replace(b'"time":"2', b'"time":"1'), evidence

    monkeypatch.setattr(challenges, "commit", unlogged)
    assert live.order("pool", VALIDATION).state == "refunded"


def test_a_node_that_loses_its_place_signs_a_second_try(live, tmp_path, monkeypatch):
    signed = itertools.count()
    monkeypatch.setattr(challenge, "RETRY_SECONDS", 0)
    monkeypatch.setattr(live, "change", lambda t, r: r if t != "sign" or next(signed) else {})
    assert replay(*fetch(live, live.order("pool", VALIDATION), tmp_path)).drops == 0
    assert next(signed) == 2


def test_a_node_that_will_not_sign_is_dropped(live, tmp_path, monkeypatch):
    monkeypatch.setattr(challenge, "RETRY_SECONDS", 0)
    monkeypatch.setattr(live, "change", lambda task, reply: {} if task == "sign" else reply)
    ended = live.order("pool", VALIDATION)
    assert set(live.shares(ended)) == {"c0", "c1", "c2"}
    assert replay(*fetch(live, ended, tmp_path)).drops == 1


def test_a_restart_gives_no_second_draw(live, tmp_path, monkeypatch):
    """The second run measures something else, and must settle on the first one's evidence."""

    def interrupted(context, *given):
        monkeypatch.undo()
        monkeypatch.setattr(runner, "payable", edited(lambda e: {"utilities": e.utilities * 2}))
        leases.release(context.market, context.job.id, context.job.lease)
        raise JobInterruptedError

    monkeypatch.setattr(runner, "run_challenge", interrupted)
    assert replay(*fetch(live, live.order("pool", VALIDATION), tmp_path)).challenged == 6


def test_a_node_too_old_to_sign_is_unchecked(live, tmp_path, monkeypatch):
    def nonce(key, *rest, honest=consent.challenge_nonce):
        return None if key.public_key() == live.last.key.public_key() else honest(key, *rest)

    monkeypatch.setattr(consent, "challenge_nonce", nonce)
    ended = live.order("pool", VALIDATION)
    assert replay(*fetch(live, ended, tmp_path)).unchecked == [
        live.shares(ended)["last"].contributor
    ]


def test_a_full_transcript_has_fewer_coalitions(live, tmp_path, monkeypatch):
    first = iter([100])
    monkeypatch.setattr(
        challenge, "Recorder", lambda *given: Recorder(*given[:2], next(first, given[2]))
    )
    found = replay(*fetch(live, live.order("pool", VALIDATION), tmp_path))
    assert (found.challenged, found.due) == (3, 6)

    monkeypatch.setattr(challenge, "MAX_TRANSCRIPT_BYTES", 100)
    assert live.order("pool", VALIDATION).state == "settled"
    assert live.audit().unchallenged == 1


def test_the_audit_holds_the_evidence_to_one_commitment(live, tmp_path):
    live.order("pool", VALIDATION)
    export = exported(live, tmp_path / "export")
    at, honest = export.index("commitment", -1), export.events
    for events, why in [
        ([honest[at] | {"sha256": "0" * 64}], "not the one that was committed to"),
        ([honest[at], honest[at] | {"number": 2}], "Only a drop allows another"),
        ([], "no commitment precedes"),
    ]:
        export.events = [*honest[:at], *events, *honest[at + 1 :]]
        export.forge()
        export.first_wrong(why)


def test_only_auditors_get_a_transcript_and_only_for_a_time(live, tmp_path, capsys):
    def command(*words):
        with pytest.raises(SystemExit) as ended:
            main(["audit", *map(str, words)])
        return ended.value.code, "".join(capsys.readouterr())

    ended, market = live.order("pool", VALIDATION), live.server.home.market
    remote = "--server", live.server.address, "--key", live.auditor_key
    assert command("export", "--out", tmp_path / "export", *remote)[0] == 0
    assert command("transcript", ended.id, "--out", tmp_path / "t.zip", *remote)[0] == 0
    replaying = "replay", tmp_path / "export", "--key", market.verifier_key
    status, said = command(*replaying, tmp_path / "t.zip")
    assert (status, "The replay passed: 6 of the 11 coalitions" in said) == (0, True)
    assert command(*replaying, tmp_path / "export" / "checkpoint")[0] == 2
    assert live.last.witness.collect()[-1].challenged == 6

    for client in (live.buyer, live.operator):
        with pytest.raises(ApiError, match="needs a key"):
            client.transcript(ended.id, tmp_path / "other.zip")
    retention.sweep(market, now() + timedelta(days=31))
    assert "was deleted" in command("transcript", ended.id, "--out", tmp_path / "u.zip", *remote)[1]
