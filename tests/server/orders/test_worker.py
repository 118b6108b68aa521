"""Uploads that are costly to read, against a real server process and its real workers."""

import gzip
import io
import os
import signal
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from fedworth.errors import InputError
from fedworth.tables import Schema, conform, infer_schema, read_table, table_from
from fedworth_client import ApiError, Client
from fedworth_server.config.limits import Limits
from fedworth_server.orders.worker import read_rows
from tests.support.live import eventually
from tests.support.market import SCHEMA, VALIDATION
from tests.support.market_server import enrol, stock
from tests.support.processes import line_with, started

pytestmark = pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs Linux")
CAPS = {"FEDWORTH_MAX_READ_SECONDS": "2", "FEDWORTH_MAX_READ_MIB": "400"}
PHOTOS = infer_schema(
    table_from({"x": np.zeros((2, 8, 8, 3), "uint8"), "y": ["a", "b"]}, name="two"), label="y"
).to_json()


@pytest.fixture
def served(tmp_path):
    command = ["serve", "--home", tmp_path / "home", "--port", "0", "--fleet-port", "0"]
    with started(*command, env=os.environ | CAPS) as process:
        address = line_with(process.stdout, "API:").split()[-1]
        key = (tmp_path / "home" / "operator.key").read_text().strip()
        served = SimpleNamespace(process=process, keys={}, operator=Client(address, key))
        served.buyer = Client(address, stock(served))
        served.poor = Client(address, served.operator.create_buyer("Poor").key)
        served.good, served.slow = tmp_path / "good.csv", tmp_path / "slow.zip"
        served.good.write_bytes(VALIDATION)
        served.slow.write_bytes(slow_file())
        served.operator.create_pool("photos", PHOTOS)
        for name in ("Ada", "Ben"):
            enrol(served, name, "photos")
        with served.operator, served.buyer, served.poor:
            yield served


def slow_file():
    """Two billion pixels, in few enough at a time for the cap on memory."""
    Image.new("RGB", (4000, 4000)).save(picture := io.BytesIO(), "png")
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for number in range(120):
            archive.writestr(f"{'ab'[number % 2]}/{number}.png", picture.getvalue())
    return packed.getvalue()


def status_of(pid):
    """The fields of a process's status line that follow its name. None if it has ended."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if fields[0] == "Z" else fields
    return None


def workers(served):
    """The processor's ticks that each of the server's children has used."""
    found = {each.name: status_of(each.name) for each in Path("/proc").glob("[0-9]*")}
    parent = str(served.process.pid)
    return {int(pid): int(f[11]) + int(f[12]) for pid, f in found.items() if f and f[1] == parent}


def refusal_of(call, *arguments, **options):
    with pytest.raises(ApiError) as refusal:
        call(*arguments, **options)
    return refusal.value.status, str(refusal.value)


def test_no_upload_stalls_the_server(served, tmp_path):
    """The steps share a server, whose start takes longer than they do."""
    what_is_cheap_is_checked_before_any_worker_starts(served)
    one_worker_serves_file_after_file_and_is_replaced_if_it_dies(served)
    a_slow_file_is_stopped_and_holds_up_no_other_buyer(served)
    a_small_file_that_unpacks_past_the_cap_on_memory_is_refused(served, tmp_path)
    workers_end_with_a_server_that_is_killed(served)


def what_is_cheap_is_checked_before_any_worker_starts(served):
    assert refusal_of(served.poor.submit, "photos", served.slow, budget=1)[0] == 402
    for wrong in ({"seed": 1}, {"require": ["Nobody"]}, {"settings": {"max_trainings": 1}}):
        assert refusal_of(served.buyer.submit, "photos", served.slow, budget=1, **wrong)[0] == 422
    assert workers(served) == {}


def one_worker_serves_file_after_file_and_is_replaced_if_it_dies(served):
    assert served.buyer.quote("pool", served.good).validation.rows == 3
    (first,) = workers(served)
    assert refusal_of(served.buyer.quote, "pool", {"x": [1], "y": ["c"]})[0] == 422
    assert served.buyer.quote("pool", served.good).validation.rows == 3
    assert list(workers(served)) == [first]
    assert "torch" not in Path(f"/proc/{first}/maps").read_text()
    # It still counts as alive when the next file comes, and dies before it has seen that file.
    os.kill(first, signal.SIGSTOP)
    (killing := threading.Timer(0.5, os.kill, (first, signal.SIGKILL))).start()
    assert served.buyer.quote("pool", served.good).validation.rows == 3
    killing.join()
    assert first not in workers(served)


def a_slow_file_is_stopped_and_holds_up_no_other_buyer(served):
    ((busy, ticks),) = workers(served).items()
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(refusal_of, served.poor.quote, "photos", served.slow)
        eventually(lambda: workers(served)[busy] > ticks + 10)
        # Held still, so that the order of events does not depend on this machine's speed.
        os.kill(busy, signal.SIGSTOP)
        try:
            assert served.buyer.quote("pool", served.good).validation.rows == 3
            assert not slow.done()
        finally:
            os.kill(busy, signal.SIGCONT)
        status, why = slow.result()
    assert (status, "slow.zip takes more than the 2 seconds" in why) == (413, True)
    assert busy not in workers(served)


def a_small_file_that_unpacks_past_the_cap_on_memory_is_refused(served, tmp_path):
    packed = tmp_path / "packed.csv.gz"
    packed.write_bytes(gzip.compress("😀".encode() + b"1" * 2**20) * 120)
    status, why = refusal_of(served.buyer.submit, "pool", packed, budget=1)
    assert (status, "400 MiB of memory" in why) == (413, True)
    pq.write_table(pa.table({"x": [1, 2], "y": ["a", "b"]}), fair := tmp_path / "fair.parquet")
    assert served.buyer.quote("pool", fair).validation.rows == 2
    assert served.buyer.account().held == 0


def workers_end_with_a_server_that_is_killed(served):
    served.buyer.quote("pool", served.good)
    own = workers(served)
    assert own
    served.process.kill()
    eventually(lambda: not any(map(status_of, own)))


def test_a_job_gets_the_rows_that_it_would_have_read_itself():
    schema, content = Schema.from_json(SCHEMA), b"x,y,z\n0.1,a,1\n,b,2\n"
    rows = read_rows(Limits(), schema, content, "mine.csv")
    direct = conform(read_table(content, name="mine.csv"), schema)
    assert (rows.digest(), rows.notes) == (direct.digest(), direct.notes)
    assert (rows.values.flags.writeable, rows.labels.dtype) == (False, direct.labels.dtype)


def test_a_refusal_names_no_option_that_a_buyer_lacks():
    nested = b'{"x": [1], "y": "a"}'
    with pytest.raises(InputError, match=r"Give each cell one number, date or text\.$"):
        read_rows(Limits(), Schema.from_json(SCHEMA), nested, "mine.jsonl")
    np.savez(small := io.BytesIO(), x=np.zeros((2, 4, 4), "uint8"), y=["a", "b"])
    with pytest.raises(InputError, match=r"must be 8×8\. Scale them\.$"):
        read_rows(Limits(), Schema.from_json(PHOTOS), small.getvalue(), "mine.npz")
