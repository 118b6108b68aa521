import tarfile
from pathlib import Path


def test_a_home_of_the_first_release_is_audited_and_left_as_it_is(fedworth, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "releases/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    before = (database := tmp_path / "home/marketplace.db").read_bytes()
    assert "The audit passed" in fedworth("audit", "live", "--home", tmp_path / "home")
    assert database.read_bytes() == before
