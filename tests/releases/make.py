"""`python -m tests.releases.make` keeps what this version stores, for later ones to open.

Run it once for a release that changes a stored format. The keys inside guard nothing.
"""

import json
import os
import shutil
import tarfile
import tempfile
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
]


def trade(live, kept):
    operator = live.operator
    live.pool("wine", VALIDATION, "target", fee_basis_points=250)
    parts = [TRAIN[n::6] for n in range(6)]
    nodes = [live.run(live.join("wine", f"c{n}", p)) for n, p in enumerate([*parts, parts[1]])]
    for node in nodes:
        write_policy(node.path, Policy(fewest_rows_per_player=1, release_epsilon=2))
    ended = [live.order("wine", VALIDATION, **settings) for settings in ORDERS]
    rotate_key(live.server.home.folder)
    live.buyer.cancel(live.buyer.submit("wine", live.write(VALIDATION), budget=500).id)
    operator.reverse(operator.deposit("buyer", 700).entry, "A wire of another buyer.")
    operator.withdraw("buyer", 300)
    for name in ("c0", "c2"):
        with Client(live.server.address, operator.issue_key(name).key) as contributor:
            contributor.set_payment_details(name, "XX00 1234")
    marks = zip(operator.close_period().payments, ("paid", "returned"), strict=True)
    for payment, state in marks:
        operator.mark_payment(payment.id, state)
    operator.remove_node(nodes[5].node)

    (kept / "model.safetensors").write_bytes(live.buyer.model(ended[0].id))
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
