"""`fedworth node run` while jobs begin and end around it, and the end of a job's work."""

import signal
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from sklearn.datasets import load_breast_cancer

from fedworth.learning.networks.layers import Perceptron
from tests.support.live import eventually, live_marketplace
from tests.support.processes import line_with, started

FRAME = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
TRAIN, VALIDATION = FRAME[:400], FRAME[400:]
ENDLESS = {"model": {"name": "mlp", "epochs": 1000, "batch_size": 1, "hidden": [512, 512]}}
"""One round takes a node minutes."""


def is_computing(process):
    def ticks():
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    before = ticks()
    time.sleep(0.4)
    return ticks() - before > 3


def test_a_node_joins_in_mid_job_stops_what_is_cancelled_and_ends_cleanly_in_a_round(tmp_path):
    reached, released = threading.Event(), threading.Event()

    def hold(task, reply):
        reached.set()
        released.wait(120)
        return reply

    def submit(**settings):
        return live.buyer.submit("cancer", validation, budget=1000, settings=settings).id

    def begin_an_endless_round():
        job = submit(**ENDLESS)
        line_with(late.stderr, f"Taking part in {job}")
        eventually(lambda: is_computing(late) and is_computing(late))
        return job

    with live_marketplace(tmp_path) as live, ExitStack() as stack:
        live.pool("cancer", VALIDATION, "target", fewest_contributors=1, most_work=0)
        validation, leave = live.write(VALIDATION), threading.Event()
        live.run(live.join("cancer", "early", TRAIN[::2]), hold, stop=leave)

        job = submit()
        assert reached.wait(60)
        home = live.join("cancer", "late", TRAIN[1::2]).path
        late = stack.enter_context(started("node", "run", "--home", home, "--device", "cpu"))
        line_with(late.stderr, "Connected")
        released.set()
        assert list(live.shares(live.buyer.wait(job, timeout=120))) == ["early"]
        assert set(live.shares(live.order("cancer", validation))) == {"early", "late"}
        leave.set()

        live.buyer.cancel(begin_an_endless_round())
        eventually(lambda: not is_computing(late))
        line_with(late.stderr, "Stopped work")
        assert list(live.shares(live.order("cancer", validation))) == ["late"]

        job = begin_an_endless_round()
        late.send_signal(signal.SIGTERM)
        assert late.wait(60) == 0
        # It sent no failure, so the job waits for it to come back.
        assert live.buyer.cancel(job).reason == "The buyer cancelled this valuation."


def test_the_server_stops_training_on_the_buyers_own_rows_when_the_job_is_cancelled(
    tmp_path, monkeypatch
):
    training, step = threading.Event(), Perceptron.step
    monkeypatch.setattr(Perceptron, "step", lambda *given: training.set() or step(*given))
    with live_marketplace(tmp_path) as live:
        live.pool("cancer", VALIDATION, "target", fewest_contributors=1, most_work=0)
        live.run(live.join("cancer", "only", TRAIN[::2]))
        validation, base = live.write(VALIDATION), live.write(TRAIN[1::2])
        job = live.buyer.submit("cancer", validation, budget=1000, settings=ENDLESS, base=base).id
        assert training.wait(60)
        (thread,) = (each for each in threading.enumerate() if each.name == job)
        live.buyer.cancel(job)
        thread.join(45)
        assert not thread.is_alive()
