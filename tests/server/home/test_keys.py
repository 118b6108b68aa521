import os
import shutil
import stat
from contextlib import closing
from itertools import count

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from fedworth.errors import FedworthError, InputError
from fedworth_cli.arguments import passphrase
from fedworth_marketplace import audit
from fedworth_marketplace.db.records import Principal
from fedworth_marketplace.ledger import entries
from fedworth_server.home import folder as homes
from fedworth_server.home import keys
from fedworth_server.home.folder import open_home, rotate_key
from tests.support.processes import run


def deposit(home):
    with home.market.write() as books:
        books.session.merge(Principal(id="buyer_00", role="buyer", name="Zed"))
        books.record(entries.Deposit(buyer="buyer_00", amount=1))


def audited(home):
    return audit.verify_live(home.market.engine, homes.verifier_key(home.folder))


def test_a_running_server_signs_with_the_new_key_and_the_old_one_is_gone(tmp_path, database):
    folder = tmp_path / "home"
    with closing(open_home(folder, database=database, passphrase=b"open sesame")) as home:
        first, retired = home.market.verifier_key, (folder / "signing-key.pem").read_bytes()
        for _ in range(2):
            successor = rotate_key(folder, database, b"open sesame")
            deposit(home)
            assert home.market.signer.verifier_key == successor
        assert (audited(home).rotations, homes.verifier_key(folder)) == (2, first)
    (file,) = folder.glob("signing-key*")
    assert (file.read_bytes() != retired, stat.S_IMODE(file.stat().st_mode)) == (True, 0o600)
    key = load_pem_private_key(file.read_bytes(), b"open sesame")
    assert key.public_key().public_bytes_raw() == successor.public_key
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*.db*"))
    assert key.private_bytes_raw() not in stored
    assert b"PRIVATE KEY" not in stored


def test_a_server_that_lacks_the_new_key_writes_nothing(tmp_path):
    with closing(open_home(tmp_path / "home")) as home:
        copy = shutil.copytree(home.folder, tmp_path / "copy")
        rotate_key(copy, f"sqlite:///{home.folder / 'marketplace.db'}")
        with pytest.raises(FedworthError, match="new one is not at hand"):
            deposit(home)
        assert audited(home).entries == 2


def dies_at(step, work):
    """Whether `work` got as far as that write to a file. It ends there, as in a power cut."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 9)
        return status == 9
    steps = count()

    def mortal(write):
        def call(*arguments):
            if next(steps) == step:
                os._exit(9)
            write(*arguments)
            if next(steps) == step:
                os._exit(9)

        return call

    keys.write_file, keys.move_file = mortal(keys.write_file), mortal(keys.move_file)
    try:
        work()
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_rotation_may_die_at_any_step(tmp_path):
    open_home(tmp_path).close()
    rotations = []
    for step in range(4):
        # Twice, so that the second meets what the first left behind.
        assert dies_at(step, lambda: rotate_key(tmp_path))
        assert dies_at(1, lambda: rotate_key(tmp_path))
        with closing(open_home(tmp_path)) as home:
            deposit(home)
            rotations.append(audited(home).rotations)
    assert rotations == [0, 0, 1, 2]
    assert not dies_at(4, lambda: rotate_key(tmp_path))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_change_of_passphrase_that_died_is_finished_by_repeating_it(tmp_path):
    open_home(tmp_path, passphrase=b"old").close()
    assert dies_at(1, lambda: homes.change_passphrase(tmp_path, b"old", b"new"))
    homes.change_passphrase(tmp_path, b"old", b"new")
    for given, why in [(None, "is encrypted"), (b"old", "does not open")]:
        with pytest.raises(InputError, match=why):
            open_home(tmp_path, passphrase=given)
    open_home(tmp_path, hosts=["market.example"], passphrase=b"new").close()
    with homes.sole_use(tmp_path), pytest.raises(InputError, match="Stop it first"):
        homes.change_passphrase(tmp_path, b"new", None)
    homes.change_passphrase(tmp_path, b"new", None)
    open_home(tmp_path, hosts=["other.example"]).close()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_passphrase_file_is_read_as_editors_save_it(tmp_path, encoding):
    (file := tmp_path / "secret").write_bytes("se\u0301same \r\n".encode(encoding))
    assert passphrase.present(file, needed=True) == "s\u00e9same ".encode()
    file.write_bytes("\n".encode(encoding))
    with pytest.raises(InputError, match="one line of text"):
        passphrase.present(file, needed=True)


def test_an_operator_encrypts_rotates_and_audits_by_command(tmp_path, postgres_url):
    open_home(tmp_path, database=postgres_url).close()
    home, database = ("--home", tmp_path), {"FEDWORTH_DATABASE": postgres_url}
    run("audit", "passphrase", *home, FEDWORTH_NEW_PASSPHRASE="sesame")
    run("audit", "rotate", *home, FEDWORTH_PASSPHRASE="sesame", **database)
    assert b"ENCRYPTED" in (tmp_path / "signing-key.pem").read_bytes()
    assert "2 entries" in run("audit", "live", *home, **database).stdout
