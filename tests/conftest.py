import gc
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from tests.support import databases
from tests.support.ports import deaf_address

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Tests run side by side and start processes of their own, so each keeps to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")

SLOW_FOLDERS = {"benchmarks", "deploy", "end_to_end", "federation"}
SLOW_SUPPORT = {
    f"tests.support.{name}" for name in ("browsing", "live", "market_server", "processes", "rogue")
}


def pytest_collection_modifyitems(items):
    """Mark the tests that `make quick` leaves out, by what they or their modules use."""
    for item in items:
        imported = {getattr(each, "__module__", None) for each in vars(item.module).values()}
        on_postgres = "new_postgres_database" in item.fixturenames or "postgresql" in item.name
        if item.path.parent.name in SLOW_FOLDERS or imported & SLOW_SUPPORT or on_postgres:
            item.add_marker("slow")


def pytest_collection_finish():
    """A full garbage collection stops every thread. It need not walk the imported modules."""
    gc.freeze()


@pytest.fixture(scope="session")
def missing():
    """Call with a reason when a test lacks something from outside: skips, but fails in CI."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def shared(missing):
    """The folder of reference answers and public data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        missing("needs the folder `shared`, with reference answers and data, beside the checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_state(tmp_path_factory):
    """The checkpoints that clients remember stay out of the user's own folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDWORTH_STATE", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_default_server():
    """A command that is given no server reaches none, whatever runs on this machine."""
    with pytest.MonkeyPatch.context() as patch, deaf_address() as address:
        patch.setenv("FEDWORTH_SERVER", f"http://{address}")
        yield


@pytest.fixture
def seeded_noise(monkeypatch):
    """For tests of what follows from a private release. Nothing can seed the real noise."""
    rng = np.random.default_rng(0)

    def release(mechanism, data):
        noise = rng.normal(0, mechanism.scale, mechanism.size)
        return mechanism.exact(data) + noise.round().astype(np.int64)

    monkeypatch.setattr("fedworth.learning.private.mechanism.Mechanism.release", release)


@pytest.fixture(scope="session")
def new_postgres_database(missing):
    programs = databases.postgres_programs()
    if programs is None:
        missing("needs PostgreSQL's server programs, such as Debian's package `postgresql`")
    with databases.postgres_server(programs) as create:
        yield create


@pytest.fixture
def postgres_url(new_postgres_database):
    return new_postgres_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """The URL of an empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'market.db'}"
    return request.getfixturevalue("postgres_url")
