"""A contributor's commands, from an invitation to leaving."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import fedworth
from fedworth.errors import NodeError
from fedworth.tables import format_schema, infer_schema, read_table
from fedworth_cli.main import main
from fedworth_cli.node import app
from fedworth_client.node import service
from fedworth_client.node.folder import join_pool, open_node
from fedworth_client.node.policy import Policy, write_policy
from tests.support.live import eventually, live_marketplace
from tests.support.rogue import SCHEMA, patients
from tests.support.saved import LABEL, clean_heart, save_hearts_four_ways


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # A node stops only when its poll returns.
        patch.setattr("fedworth.federation.hub.POLL_SECONDS", 0.5)
        with live_marketplace(tmp_path_factory.mktemp("market")) as live:
            yield live


@pytest.fixture
def pool(live, request):
    return live.operator.create_pool(
        request.node.name[:90], SCHEMA.to_json(), default_model="logistic"
    ).name


@pytest.fixture
def node(capsys):
    def command(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(["node", *map(str, arguments)])
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        if "--json" in arguments and not status:
            return json.loads(printed.out)
        return printed.out + printed.err

    return command


def test_a_file_that_does_not_fit_leaves_the_invitation_unused(live, pool, node, tmp_path):
    (schema := tmp_path / "schema.json").write_text(format_schema(SCHEMA))
    code, wrong = live.operator.invite(pool, "a").code, live.write(patients().assign(ill="maybe"))
    join = "join", code, "--schema", schema, "--home"
    assert "row 2" in node(*join, tmp_path / "first", "--data", wrong, status=2)
    assert not (tmp_path / "first").exists()
    assert (
        node(*join, tmp_path / "second", "--data", live.write(patients()), "--json")["rows"] == 40
    )


def test_a_node_offers_nothing_until_its_owner_approves_a_file_that_fits(
    live, pool, node, tmp_path
):
    join = "join", live.operator.invite(pool, "a").code, "--home", tmp_path, "--data"
    right, wrong = live.write(patients()), live.write(patients().drop(columns="age"))
    (other := tmp_path / "other.json").write_text(format_schema(SCHEMA).replace("annex", "roof"))
    assert "with a file that fits" in node(*join, wrong, "--yes", status=2)
    assert "'east', 'west', 'annex'" in node(*join, right, status=2)
    assert "not the one that you gave" in node(*join, right, "--schema", other, status=2)
    assert "you approved" in node("run", "--home", tmp_path, status=2)
    assert "Joined" in node(*join, right, "--yes")
    assert open_node(tmp_path).data == right
    assert "already joined" in node(*join, right, "--yes", status=2)


def test_check_shows_what_is_ignored_zeroed_and_sent_with_no_server(node, tmp_path):
    (schema := tmp_path / "schema.json").write_text(format_schema(SCHEMA))
    frame = patients().assign(surname="Doe", ill=["yes"] + ["no"] * 39)
    frame.loc[0, "ward"] = "annex"
    frame.to_csv(data := tmp_path / "data.csv", index=False)
    write_policy(tmp_path, Policy(models=("ridge",)))
    check = "check", data, "--schema", schema, "--home", tmp_path
    report = node(*check, "--json")
    assert "'surname'" in report["notes"][0]
    assert [(each["level"], each["rows"]) for each in report["zeroed"]] == [
        ("annex", 1),
        ("west", 16),
    ]
    assert report["small_classes"] == {"yes": 1}
    assert [each["model"] for each in report["models"] if not each["why_not"]] == ["ridge"]
    assert "squares [1 × 15], products [1 × 5 × 2]" in node(*check)


def test_an_owner_approves_a_job_and_reads_what_was_sent_and_earned(live, pool, node):
    parts = [patients(seed=seed).assign(ill=lambda f: f.age > 50) for seed in range(5)]
    *parts, held = (part.assign(ill=part.ill.map({True: "yes", False: "no"})) for part in parts)
    careful, unwilling, picky, _ = nodes = [
        live.run(live.join(pool, f"owner{n}", part)) for n, part in enumerate(parts)
    ]
    for each in nodes[:2]:
        write_policy(each.path, Policy(approval="manual"))
    write_policy(picky.path, Policy(buyers=()))
    placed = live.buyer.submit(pool, live.write(held), budget=5000, settings={"method": "shapley"})
    for each, decision in ((careful, "approve"), (unwilling, "decline")):
        home = "--home", each.path
        eventually(lambda home=home: node("jobs", "--pending", *home, "--json"))
        assert f"approve {placed.id}" in node("jobs", placed.id, *home)
        node(decision, placed.id, *home)
    ended = live.buyer.wait(placed.id, timeout=120)
    shares, reasons = live.shares(ended), {each.name: each.reason for each in ended.refusals}
    assert set(shares) == {"owner0", "owner3"}
    assert "declined" in reasons["owner1"]
    assert live.buyer.account().id in reasons["owner2"]

    home = "--home", careful.path
    assert node("earnings", *home, "--json")["earned"] == shares["owner0"].payout > 0
    job = node("jobs", placed.id, *home, "--json")
    assert (job["state"], job["rounds"]) == ("ended", len(job["sent"]))
    assert (job["sent"][0]["arrays"], job["sent"][0]["bytes"]) == ({"counts": [1, 2]}, 8)
    assert "50.00 USD" in node("jobs", *home)
    assert "gradients [" in node("jobs", placed.id, *home)
    assert f"a sketch of {len(job['acceptance']['sketch'])} sums" in node("jobs", placed.id, *home)
    checked = " ".join(node("check", *home).split())
    assert "adds its count of distinct rows and, where the pool merges copies, a sketch" in checked
    spent = node("privacy", *home, "--json")
    assert (spent["epsilon"], spent["jobs_without_guarantee"]) == (0, 1)


def test_one_contributor_is_paid_once_in_each_of_its_pools(live, node):
    frame = patients(120).assign(ill=lambda f: (f.age > 90).map({True: "yes", False: "no"}))
    paid = 0
    for pool, parts in (("north", [frame[:20], frame[20:40]]), ("south", [frame[:40]])):
        live.operator.create_pool(pool, SCHEMA.to_json(), default_model="logistic")
        ours = [live.run(live.join(pool, "chain", part)) for part in parts]
        live.run(live.join(pool, "other", frame[40:80]))
        share = live.shares(live.order(pool, frame[80:], method="shapley"))["chain"]
        local = fedworth.value(
            [frame[:40], frame[40:80]],
            label="ill",
            validation=frame[80:],
            method="shapley",
            model="logistic",
        )
        assert (share.rows, share.value) == (40, pytest.approx(local.values[0], abs=2e-5))
        paid += share.payout
    assert node("earnings", "--home", ours[0].path, "--json")["earned"] == paid > 0


def test_files_saved_four_ways_give_the_values_of_clean_copies(live, shared, tmp_path):
    saved = save_hearts_four_ways(shared, tmp_path)
    clean = {name: clean_heart(shared, name) for name in saved}
    held, values = clean["cleveland"], []
    for pool, files in (("saved", saved), ("clean", clean)):
        live.operator.create_pool(
            pool, infer_schema(read_table(held), label=LABEL).to_json(), default_model="logistic"
        )
        for name, file in files.items():
            live.run(join_pool(tmp_path / pool / name, live.operator.invite(pool, name).code, file))
        values.append({n: s.value for n, s in live.shares(live.order(pool, held)).items()})
    local = fedworth.value(list(clean.values()), label=LABEL, validation=held, model="logistic")
    assert values[0] == pytest.approx(values[1], abs=1e-7)
    assert [values[0][name] for name in saved] == pytest.approx(local.values, abs=2e-5)


@pytest.mark.parametrize("how", ["withdrawn", "revoked"])
def test_a_node_that_leaves_stops_and_stays_stopped(live, pool, node, how, monkeypatch):
    monkeypatch.setattr(service, "WATCH_SECONDS", 0.5)

    def state():
        return {each.id: each.state for each in live.operator.nodes()}[joined.node]

    joined = live.join(pool, how, patients())
    with ThreadPoolExecutor() as threads:
        running = threads.submit(service.run_node, joined, "cpu")
        try:
            eventually(lambda: state() == "online")
            with pytest.raises(fedworth.InputError, match="already runs"):
                service.run_node(joined, "cpu")
            if how == "withdrawn":
                for _ in range(2):
                    node("withdraw", "--home", joined.path)
                running.result(60)
            else:
                live.operator.remove_node(joined.node)
                with pytest.raises(NodeError, match="revoked by the operator"):
                    running.result(60)
            assert state() == how
            with pytest.raises(fedworth.FedworthError, match=f"was {how}"):
                service.run_node(joined, "cpu")
        finally:
            (joined.path / "withdrawn").touch()


def test_withdrawing_stops_the_node_with_the_server_gone(node, tmp_path):
    with live_marketplace(tmp_path) as live:
        live.operator.create_pool("wards", SCHEMA.to_json())
        home = "--home", live.join("wards", "a", patients()).path
    assert "was not told" in node("withdraw", *home, status=1)
    assert open_node(home[1]).withdrawn


def test_each_commands_help_has_an_example(node):
    for command in app.registered_commands:
        name = command.name or command.callback.__name__
        assert f"  fedworth node {name} " in node(name, "--help").partition("Example")[2]
