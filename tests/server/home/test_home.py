import stat
import traceback

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store
from sqlalchemy import inspect

from fedworth.errors import InputError
from fedworth_marketplace.db import database as databases
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import principals
from fedworth_server.home.certificates import parse_host
from fedworth_server.home.folder import open_home, read_home


def started(folder, **options):
    home = open_home(folder, **options)
    home.close()
    return home


def test_a_first_start_makes_a_private_home(tmp_path):
    home = open_home(tmp_path / "a 100% odd?name")
    with home.market.read() as session:
        assert principals.authorise(
            principals.identify(session, home.operator_key()), principals.Role.OPERATOR
        )
    files = {file.name: stat.S_IMODE(file.stat().st_mode) for file in home.folder.iterdir()}
    assert {name for name, mode in files.items() if mode != 0o600} == {
        "ca.pem",
        "published",
        "server.pem",
        "verifier.key",
    }
    assert files["published"] == 0o700
    home.close()
    assert home.operator_key().encode() not in (home.folder / "marketplace.db").read_bytes()


def test_a_later_start_keeps_keys_and_currency_and_adds_hosts(tmp_path):
    first = started(tmp_path, hosts=["market.example"], currency=Currency("JPY", 0))
    authority, key = first.ca_file.read_bytes(), first.market.signer.verifier_key
    second = started(tmp_path, hosts=["192.0.2.7"])
    assert (first.is_new, second.is_new, second.market.currency.code) == (True, False, "JPY")
    assert (second.ca_file.read_bytes(), second.market.signer.verifier_key) == (authority, key)
    certificate = x509.load_pem_x509_certificate(second.certificate_file.read_bytes())
    policy = PolicyBuilder().store(Store([x509.load_pem_x509_certificate(authority)]))
    for host in ("localhost", "127.0.0.1", "market.example", "192.0.2.7"):
        assert policy.build_server_verifier(parse_host(host)).verify(certificate, [])
    with pytest.raises(InputError, match="JPY"):
        open_home(tmp_path, currency=Currency())


@pytest.mark.parametrize("name", ["signing-key.pem", "marketplace.db", "ca.pem"])
def test_what_cannot_be_replaced_is_never_made_anew(tmp_path, name):
    started(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=f"{name} is missing"):
        open_home(tmp_path)
    assert not (tmp_path / name).exists()


def test_a_wrong_home_or_host_is_explained(tmp_path):
    with pytest.raises(InputError, match="no marketplace"), read_home(tmp_path):
        pass
    with pytest.raises(InputError, match="no scheme or port"):
        open_home(tmp_path, hosts=["https://market.example"])
    assert not any(tmp_path.iterdir())
    (tmp_path / "marketplace.db").write_text("not a database, but long enough to have a header")
    with pytest.raises(InputError, match="not a database"):
        open_home(tmp_path)
    with pytest.raises(InputError, match="Cannot use"):
        open_home(tmp_path / "marketplace.db")


def test_a_home_pairs_only_with_its_own_database(tmp_path, new_postgres_database):
    own, empty, other = (new_postgres_database() for _ in range(3))
    home = tmp_path / "home"
    started(home, database=own)
    started(tmp_path / "other", database=other)
    started(tmp_path / "sqlite")
    for folder, url, why in [
        (home, None, "is missing.*--database"),
        (home, empty, "holds no marketplace"),
        (home, other, "another marketplace"),
        (tmp_path / "sqlite", empty, "holds no marketplace"),
    ]:
        with pytest.raises(InputError, match=why):
            open_home(folder, database=url)
        with pytest.raises(InputError, match=why), read_home(folder, url):
            pass
    with pytest.raises(InputError, match="keys are not in"):
        open_home(tmp_path / "new", database=own)
    assert not (home / "marketplace.db").exists()
    assert not started(home, database=own).is_new

    engine = databases.connect(empty)
    assert not inspect(engine).get_table_names()
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE patients (id int)")
    engine.dispose()
    with pytest.raises(InputError, match="another program's tables"):
        open_home(tmp_path / "new", database=empty)


def test_no_message_shows_a_databases_password(tmp_path, postgres_url):
    server = postgres_url.partition("@")[2]
    secret = "hunter" + "2"
    for url in [
        f"postgresql://nobody:{secret}@{server}",
        f"postgresql://nobody@{server}?password={secret}",
        f"postgresql://nobody:a@{secret}@{server}",
        f"postgresql://nobody:{secret}/name",
        f"mysql://nobody:{secret}@{server}",
        f"user=nobody password={secret}",
    ]:
        with pytest.raises(InputError) as refusal:
            open_home(tmp_path, database=url)
        assert secret not in "".join(traceback.format_exception(refusal.value))
