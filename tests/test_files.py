import os
import stat

import pytest

from fedworth.errors import InputError
from fedworth.files import decode, write_file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_read_without_a_guess_or_a_note(encoding):
    content = "sé\r\r\nsa\rme\r\n\x1a".encode(encoding)
    assert decode(content, "a", guess=False) == ("sé\nsa\nme\n", [])


def test_a_code_page_is_refused_where_a_guess_will_not_do():
    with pytest.raises(InputError, match=r"a is not .* Save it as UTF-8"):
        decode('home = "märkt"'.encode("cp1252"), "a", guess=False)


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
