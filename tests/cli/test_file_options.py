"""The options of files. A misread class is an unknown one, so a command must read it right."""

import io
import json

import pandas as pd
import pytest

from fedworth_client.node.folder import open_enrolment
from tests.support.market_server import serving

TOWNS = ("Kraków", "Łódź")
TEXT = "x,owner,town\n" + "".join(f"{n % 7},{'ABC'[n % 3]},{TOWNS[n % 2]}\n" for n in range(60))
WRONG = {"--encoding": ("--encoding", "cp1251"), "--sheet": ("--sheet", "Others", "--header")}


@pytest.fixture(params=WRONG)
def saved(request, tmp_path):
    """A file, the options that it needs, and ones that misread it."""
    if request.param == "--encoding":
        (data := tmp_path / "data.csv").write_text(TEXT, encoding="cp1250")
        return data, ("--encoding", "cp1250"), WRONG[request.param]
    frame = pd.read_csv(io.StringIO(TEXT)).rename(columns={"x": 2019})
    with pd.ExcelWriter(data := tmp_path / "data.xlsx") as book:
        pd.concat([frame] * 2).assign(town="Oslo").to_excel(book, sheet_name="Others", index=False)
        frame.to_excel(book, sheet_name="Mine", index=False)
    return data, ("--sheet", "Mine", "--header"), WRONG[request.param]


def test_a_pool_a_node_and_an_order_take_it(fedworth, saved, tmp_path, monkeypatch):
    data, right, wrong = saved
    home = ("--home", tmp_path / "node")
    text = TEXT.replace("x,", "2019,") if "--header" in right else TEXT
    (other := tmp_path / "other.csv").write_text(text, encoding="utf-8")
    with serving(tmp_path) as served:
        monkeypatch.setenv("FEDWORTH_SERVER", served.address)
        monkeypatch.setenv("FEDWORTH_KEY", served.home.operator_key())
        fedworth("admin", "create-pool", "p", "--sample", data, "--label", "town", *right)
        assert tuple(served.operator.pool("p").schema["classes"]) == TOWNS

        invitation = fedworth("admin", "invite", "p", "Ada")
        fedworth("node", "join", invitation, "--data", data, "--yes", *home, *right)
        assert len(open_enrolment(home[1]).read_rows()) == 60
        for file in ([], [data], [other, "--header"]):
            fedworth("node", "check", *file, *home)
        assert "town" in fedworth("node", "check", *home, *wrong, code=2)

        invitation = fedworth("admin", "invite", "p", "Ben")
        fedworth(
            "node",
            "join",
            invitation,
            "--data",
            other,
            "--header",
            "--yes",
            "--home",
            tmp_path / "ben",
        )
        key = fedworth("admin", "create-buyer", "Acme")
        fedworth("admin", "deposit", "Acme", "10")
        order = ("buy", "order", "p", "--validation", data, "--budget", 10, "--no-wait")
        assert "town" in fedworth(*order, "--key", key, *wrong, code=2)
        assert fedworth(*order, "--key", key, *right) == served.operator.valuations()[0].id


def test_local_commands_take_it(fedworth, saved, tmp_path):
    data, right, _ = saved
    assert "Łódź" in fedworth("admin", "infer-schema", data, "--label", "town", *right)
    files = (data, "--validation", data, "--owner", "town", "--label", "owner", *right)
    assert "Łódź" in fedworth("value", *files)
    quick = ("--method", "loo", "--runs", 1, "--transfer", "none", "--flip", 0)
    test = ("--test", data, "--plots", tmp_path / "plots", "--json")
    printed = fedworth("evaluate", *files, *quick, *test)
    assert "Łódź" in json.dumps(json.loads(printed), ensure_ascii=False)
    assert "not UTF-8" not in printed
