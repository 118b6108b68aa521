"""A contributor verifies its valuations from the evidence, and catches an excerpt that lies."""

import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedworth.errors import VerificationError
from fedworth.proofs import Signer
from fedworth_cli.main import main
from fedworth_client import ApiError, Client
from fedworth_marketplace.audit import excerpt
from fedworth_marketplace.ledger import checks
from fedworth_marketplace.parties import contributors, nodes, principals
from fedworth_marketplace.valuations import jobs, rosters
from tests.support.market import Stall, begin, outcome_of
from tests.support.market_server import enrol, serving
from tests.support.outcomes import end_in_each_way


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("verify")) as served:
        served.ended, served.key = end_in_each_way(served), served.operator.issue_key("Ada").key
        with Client(served.address, served.key) as ada:
            served.receipts = {each.valuation: each for each in ada.receipts()}
            served.excerpt = ada.excerpt(served.receipts[served.ended["settled"]])
        yield served


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code, *capsys.readouterr()


def test_a_contributor_verifies_all_its_valuations_and_a_saved_one(served, capsys, tmp_path):
    verify = ["earn", "verify", "--server", served.address, "--key", served.key]
    code, printed, noted = run(capsys, *verify, "--json")
    paid = {each["valuation"]: each["amount"] for each in json.loads(printed)}
    ended = served.ended
    assert (code, paid) == (0, {ended["settled"]: 61_579, ended["asks"]: 0, ended["worthless"]: 0})
    assert f"{ended['conditions']} was not checked" in noted
    assert "615.79" in run(capsys, *verify, ended["settled"])[1]
    assert [run(capsys, *verify, ended[how])[0] for how in ("conditions", "failed")] == [1, 2]

    (file := tmp_path / "excerpt.json").write_bytes(served.excerpt)
    offline = ["audit", "excerpt", file, "--key", served.market.verifier_key]
    assert "was settled, and holds" in run(capsys, *offline)[1]
    file.write_bytes(served.excerpt[:-9])
    assert run(capsys, *offline)[0] == 1


def test_nobody_else_gets_an_excerpt(served):
    node = enrol(served, "Dee")
    for key, status in ((node.key, 403), (served.operator.issue_key("Dee").key, 404)):
        with Client(served.address, key) as dee, pytest.raises(ApiError) as refused:
            dee.excerpt(served.receipts[served.ended["settled"]])
        assert refused.value.status == status


def test_an_excerpt_with_any_part_left_out_or_changed_does_not_hold(served):
    whole = json.loads(served.excerpt)
    listed, evidence = whole["entries"], base64.b64decode(whole["evidence"])
    changes = [{"entries": listed[:at] + listed[at + 1 :]} for at in range(len(listed))]
    changes += [{"entries": []}, {"entries": listed[::-1]}, {"entries": [*listed, listed[-1]]}]
    changes += [{"evidence": base64.b64encode(evidence + b" ").decode()}, {"evidence": "é"}]
    changes.append({"entries": json.loads(json.dumps(listed).replace("61579", "61580"))})
    for change in changes:
        with pytest.raises(VerificationError):
            excerpt.verify(json.dumps(whole | change), served.market.verifier_key)


def test_signed_payouts_that_the_evidence_does_not_give_are_caught(tmp_path, monkeypatch):
    stall = Stall(tmp_path)
    stall.order()
    job, seed = begin(stall.market, stall.keys)
    honest, shifted = (outcome_of(job, seed, worths) for worths in ([3, 2, 1], [2, 3, 1]))
    with monkeypatch.context() as dishonest:
        dishonest.setattr(checks, "check_value", lambda *_: None)
        lie = jobs.Outcome(honest.evidence, shifted.estimate, shifted.model, {})
        jobs.settle(stall.market, job.id, lie, lease=job.lease)
    with stall.market.read() as session:
        content = excerpt.write(session, stall.contributors[0], job.id)
    with pytest.raises(VerificationError, match=r"given as 2\.0, but the evidence gives 3\.0"):
        excerpt.verify(content, stall.verifier_key)


def test_an_excerpt_holds_across_a_drop_another_job_and_a_new_signing_key(tmp_path):
    stall = Stall(tmp_path)
    market, (ada, _, cyd) = stall.market, stall.contributors
    stall.order()
    job, seed = begin(market, stall.keys)
    other = stall.order()
    with market.write() as books:
        key = principals.identify(books.session, "fwk_operator")
        nodes.remove(books, key, contributors.nodes_of(books.session, stall.pool.id)[-1].id)
    drops = {cyd: rosters.Drop("left", "")}
    rosters.record_drops(market, job.id, drops, lease=job.lease, keep_batches=False)
    market.rotate(lambda old: Signer(old.name, Ed25519PrivateKey.generate()))
    jobs.settle(market, job.id, outcome_of(job, seed, [3, 1]), lease=job.lease)
    with market.read() as session:
        content = excerpt.write(session, ada, job.id)
    payouts = excerpt.verify(content, stall.verifier_key).payouts.values()
    assert ([each.amount for each in payouts], other in content) == ([7_500, 2_500], False)
