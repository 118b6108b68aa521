"""The zip file that the console gives is audited in place."""

import zipfile
from contextlib import suppress

import pytest

from fedworth.errors import FedworthError, InputError, VerificationError
from fedworth_marketplace import audit
from tests.support.market import Stall


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zip")
    stall = Stall(folder)
    for name in ("earlier", "later"):
        stall.order()
        stall.play([1, 2, len(name)])
        with (folder / f"{name}.zip").open("wb") as file:
            audit.export_zip(stall.market.engine, file)
    audit.export(stall.market.engine, folder / "later")
    return folder, stall.verifier_key


def test_it_gives_the_report_of_the_folder_and_serves_as_an_earlier_checkpoint(exported):
    folder, key = exported
    report = audit.verify(folder / "later.zip", key, since=folder / "earlier.zip")
    assert (report, report.settled) == (audit.verify(folder / "later", key), 2)
    for since in ("later.zip", "later"):
        with pytest.raises(VerificationError):
            audit.verify(folder / "earlier.zip", key, since=folder / since)


@pytest.mark.parametrize(
    ("change", "packing", "error", "cause"),
    [
        (lambda name, text: text.replace(b":100000", b":900000"), 0, VerificationError, "ntry"),
        (lambda name, text: None if "/" in name else text, 0, VerificationError, "not in the zip"),
        (lambda name, text: text, zipfile.ZIP_DEFLATED, InputError, "Unpack it"),
    ],
)
def test_a_changed_one_fails(exported, tmp_path, change, packing, error, cause):
    folder, key = exported
    with (
        zipfile.ZipFile(folder / "later.zip") as real,
        zipfile.ZipFile(tmp_path / "changed.zip", "w", packing) as changed,
    ):
        for name in real.namelist():
            if content := change(name, real.read(name)):
                changed.writestr(name, content)
    with pytest.raises(error, match=cause):
        audit.verify(tmp_path / "changed.zip", key)


def test_one_that_is_cut_short_or_damaged_fails_with_a_message_or_is_unharmed(exported, tmp_path):
    folder, key = exported
    whole, file = (folder / "earlier.zip").read_bytes(), tmp_path / "damaged.zip"
    report = audit.verify(folder / "earlier.zip", key)
    for content in (b"", b"text", whole[:-30]):
        file.write_bytes(content)
        with pytest.raises(InputError, match="neither a folder nor a whole zip"):
            audit.verify(file, key)
    for at in (*range(0, 60, 3), *range(-300, 0, 3), len(whole) // 2):
        damaged = bytearray(whole)
        damaged[at] ^= 0xFF
        file.write_bytes(damaged)
        with suppress(FedworthError):
            assert audit.verify(file, key) == report
