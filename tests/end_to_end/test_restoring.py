"""A real server and real nodes, whose database goes back to an earlier backup."""

import json
import shutil

from fedworth_marketplace.db.records import ValuationRecord
from fedworth_marketplace.valuations import jobs
from fedworth_server.home.folder import rotate_key
from tests.end_to_end.test_witnesses import VALIDATION, start
from tests.support.live import FUNDS, eventually, live_marketplace
from tests.support.logs import back_up
from tests.support.processes import run


def test_a_job_waits_while_the_server_is_behind_and_lost_payouts_are_paid_once(
    tmp_path, monkeypatch, caplog
):
    with live_marketplace(tmp_path) as live:
        nodes, home, settle = start(live, 2), live.server.home, jobs.settle

        def settled_and_lost(*arguments, **lease):
            restore = back_up(home, guarded=True)
            paid.extend(settle(*arguments, **lease).payouts.values())
            for node in nodes:
                node.witness.collect()
            restore()
            return settle(*arguments, **lease)

        paid = []
        monkeypatch.setattr(jobs, "settle", settled_and_lost)
        job = live.buyer.submit("cancer", live.write(VALIDATION), budget=100_000).id
        eventually(lambda: "neither settled nor refunded" in caplog.text)
        monkeypatch.undo()
        folders = [node.witness.receipt_folder for node in nodes]

        def recover(*options):
            done = run("admin", "recover", *folders, "--home", home.folder, "--json", *options)
            return sorted(
                (each["name"], each["paid"], each["owed"]) for each in json.loads(done.stdout)
            )

        assert recover() == [("c0", 0, paid[0]), ("c1", 0, paid[1])]
        with home.market.read() as session:
            assert session.get_one(ValuationRecord, job).state == "running"
        assert "was refunded" not in caplog.text

        with live.down():
            rotate_key(home.folder, accept_loss=True)
            assert recover("--pay") == [("c0", paid[0], 0), ("c1", paid[1], 0)]
        balances = live.audit().balances
        assert [balances[node.witness.contributor] for node in nodes] == paid
        assert sorted(balances.values())[-1] == FUNDS - 100_000

        # With its alarm cleared, a node keeps the lost receipt apart from those of the log.
        shutil.rmtree(nodes[0].witness.memory.folder)
        assert nodes[0].witness.collect() == nodes[0].witness.receipts() == []
        assert len(list((folders[0] / "lost").iterdir())) == 1
        again = run("admin", "recover", *folders, "--home", home.folder, "--pay").stdout
        assert [line.split()[-2:] for line in again.splitlines() if job in line] == [
            ["0.00"] * 2
        ] * 2
