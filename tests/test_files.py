import os
import stat

import pytest

from fedworth.files import write_file


@pytest.mark.parametrize(("public", "mode"), [(False, 0o600), (True, 0o644)])
def test_a_file_is_synced_and_then_its_folder(tmp_path, monkeypatch, public, mode):
    path, synced = tmp_path / "key", []
    path.write_bytes(b"old")
    monkeypatch.setattr(
        os, "fsync", lambda each: synced.append((os.fstat(each).st_ino, path.read_bytes()))
    )
    write_file(path, b"new", public=public)
    assert synced == [(path.stat().st_ino, b"old"), (tmp_path.stat().st_ino, b"new")]
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_a_write_that_fails_leaves_no_draft(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(IsADirectoryError):
        write_file(tmp_path / "taken", b"new")
    assert list(tmp_path.iterdir()) == [tmp_path / "taken"]
