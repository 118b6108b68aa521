"""`python -m tests.releases.make` keeps what this version stores, for later ones to open.

Run it once for a release that changes a stored format. The keys inside guard nothing.
"""

import json
import os
import shutil
import tarfile
import tempfile
from decimal import Decimal
from pathlib import Path

from sklearn.datasets import load_wine

import fedworth
from fedworth_client import Client
from fedworth_client.node.policy import Policy, write_policy
from fedworth_server.home.folder import rotate_key
from tests.support.live import live_marketplace

FRAME = load_wine(as_frame=True).frame.iloc[:, [0, 6, 9, 13]].sample(frac=1, random_state=0)
TRAIN, VALIDATION = FRAME[:140], FRAME[140:]
ORDERS = [
    {},
    {"method": "classwise", "max_trainings": 300},
    {"method": "shapley", "max_trainings": 50},
    {"method": {"name": "shapley", "estimator": "pairs"}, "max_trainings": 50},
    {"method": "tmc", "max_trainings": 50},
    {"model": {"name": "private_ridge", "epsilon": 2}},
    {"model": {"name": "mlp", "rounds": 2}},
    {"model": {"name": "trees", "trees": 3, "depth": 2, "learning_rate": 0.5}, "metric": "auc"},
]


def trade(live, kept):
    operator = live.operator
    rules = {"default_model": "auto", "payout_rule": "steady", "challenges": 2, "default_ask": 100}
    live.pool("wine", VALIDATION, "target", fee_basis_points=250, row_values=True, **rules)
    parts = [TRAIN[n::6] for n in range(6)]
    nodes = [live.run(live.join("wine", f"c{n}", p)) for n, p in enumerate([*parts, parts[1]])]
    for node in nodes:
        write_policy(node.path, Policy(fewest_rows_per_player=1, release_epsilon=2))
    ended = [live.order("wine", VALIDATION, **settings) for settings in ORDERS]
    write_policy(nodes[3].path, Policy(fewest_rows_per_player=1, ask=Decimal(900)))
    operator.edit_pool("wine", default_ask=200)
    for conditions in ({"min_gain": 0.1, "require": ["c0"]}, {"min_score": 0.001}):
        placed = live.buyer.submit("wine", live.write(VALIDATION), budget=100_000, **conditions)
        ended.append(live.buyer.wait(placed.id))
    with Client(live.server.address, operator.create_auditor("auditor").key) as auditor:
        for name, valuation in (("linear", ended[2]), ("trees", ended[len(ORDERS) - 1])):
            auditor.transcript(valuation.id, kept / f"transcript-{name}.zip")
    rotate_key(live.server.home.folder)
    live.buyer.cancel(live.buyer.submit("wine", live.write(VALIDATION), budget=500).id)
    operator.reverse(operator.deposit("buyer", 700).entry, "A wire of another buyer.")
    operator.withdraw("buyer", 300)
    for name in ("c0", "c2"):
        with Client(live.server.address, operator.issue_key(name).key) as contributor:
            contributor.set_payment_details(name, "XX00 1234")
            (kept / f"excerpt-{name}.json").write_bytes(
                contributor.excerpt(contributor.receipts()[0])
            )
    marks = zip(operator.close_period().payments, ("paid", "returned"), strict=True)
    for payment, state in marks:
        operator.mark_payment(payment.id, state)
    operator.remove_node(nodes[5].node)

    (kept / "model.safetensors").write_bytes(live.buyer.model(ended[len(ORDERS) - 1].id))
    VALIDATION.to_csv(kept / "validation.csv", index=False)
    receipts = nodes[0].witness.collect()
    report = live.audit()
    shutil.copytree(max(live.folder.glob("export-*")), kept / "export")
    return nodes[0].path, {
        "buyer_key": live.buyer_key,
        "balances": report.balances,
        "payouts": {
            each.id: {name: share.payout for name, share in live.shares(each).items()}
            for each in ended
            if each.state == "settled"
        },
        "receipts": [receipt.amount for receipt in receipts],
        "predictions": fedworth.load_model(kept / "model.safetensors").predict(VALIDATION).tolist(),
    }


def main():
    target = Path(__file__).with_name(f"{fedworth.__version__}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(target, "x:xz") as archive:
        folder, kept = Path(scratch), Path(scratch, "kept")
        kept.mkdir()
        os.environ["FEDWORTH_STATE"] = str(kept / "state")
        with live_marketplace(folder) as live:
            node, expected = trade(live, kept)
        shutil.copytree(folder / "home", kept / "home")
        shutil.copytree(node, kept / "node")
        state = json.loads((kept / "node/node.json").read_text()) | {"data": "validation.csv"}
        (kept / "node/node.json").write_text(json.dumps(state, indent=2))
        (kept / "expected.json").write_text(json.dumps(expected, indent=2))
        archive.add(kept, ".")


if __name__ == "__main__":
    main()
