"""What a buyer's program does with the SDK, against a real server and real nodes."""

import io
from dataclasses import replace

import httpx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import load_breast_cancer

import fedworth
from fedworth_client import ApiError, UnreachableError
from tests.support.live import live_marketplace
from tests.support.pages import Markup

FRAME = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
OWNERS = {"<b>Ada": FRAME[:60], "=Ben": FRAME[60:160], "Cyd": FRAME[160:200], "copy": FRAME[:60]}
VALIDATION, SETTINGS = FRAME[400:], {"method": "shapley"}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with live_marketplace(tmp_path_factory.mktemp("market")) as live:
        live.pool("pool", VALIDATION, "target", fee_basis_points=250)
        for name, rows in OWNERS.items():
            live.run(live.join("pool", name, rows))
        yield live


@pytest.fixture(scope="module")
def expected():
    options = {"label": "target", "validation": VALIDATION, "merge_copies": True}
    return fedworth.value(list(OWNERS.values()), model="logistic", **options, **SETTINGS)


def bought(live, validation=VALIDATION):
    order = live.buyer.submit("pool", validation, budget=100_000, settings=SETTINGS)
    return live.buyer.wait(order.id, progress=True, timeout=120).id


@pytest.fixture(scope="module")
def job(live):
    return bought(live)


def test_a_quote_counts_the_coalitions_and_costs_nothing(live):
    size = live.operator.checkpoint().size
    quote = live.buyer.quote("pool", budget=100_000, settings=SETTINGS)
    assert (quote.exact, quote.trainings, quote.fee, quote.pot) == (True, 2**4, 2500, 97_500)
    sampled = live.buyer.quote("pool", settings=SETTINGS | {"max_trainings": 12})
    assert (sampled.exact, sampled.trainings, sampled.fee) == (False, 12, None)
    with pytest.raises(ApiError, match="too few"):
        live.buyer.quote("pool", settings={"max_trainings": 2})
    assert live.operator.checkpoint().size == size


@pytest.mark.parametrize("rows", [VALIDATION, dict(VALIDATION.items())], ids=["frame", "arrays"])
def test_rows_in_memory_give_the_local_values_as_a_frame(live, expected, rows):
    frame = live.buyer.result(bought(live, rows)).to_frame().set_index("name")
    assert list(frame.value[list(OWNERS)]) == pytest.approx(expected.values, abs=2e-5)
    assert frame.payout.sum() == 97_500


@pytest.mark.parametrize("frame", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_a_frame_of_any_library_is_read_like_one_of_pandas(live, frame):
    given, usual = (
        live.buyer.quote("pool", rows).validation
        for rows in (frame(VALIDATION.to_dict("list")), VALIDATION)
    )
    assert (given.rows, given.classes) == (len(VALIDATION), usual.classes)


def test_filters_that_a_server_of_the_first_release_would_ignore_are_refused(live, monkeypatch):
    client, day = live.operator, "2020-01-01"
    assert (list(client.entries(end=day)), client.statement(end=day)) == ([], [])
    released = replace(client.marketplace(), limits={"max_upload_mib": 257, "max_players": 10_000})
    monkeypatch.setattr(client, "marketplace", lambda: released)
    for call in (client.entries, client.statement, client.statement_csv):
        list(call())
        with pytest.raises(fedworth.FedworthError, match="too old to filter by `to`"):
            list(call(end=day))


def test_the_model_predicts_raw_rows(live, job, expected):
    rows = VALIDATION.drop(columns="target")
    assert list(live.buyer.load_model(job).predict(rows)) == list(expected.model.predict(rows))


def test_the_report_and_the_csv_give_each_name_its_payout(live, job):
    paid = {share.name: f"{share.payout / 100:.2f}" for share in live.buyer.result(job).values}
    table = pd.read_csv(io.BytesIO(live.buyer.values_csv(job)), dtype=str)
    escaped = {name.replace("=", "'="): amount for name, amount in paid.items()}
    assert dict(zip(table.player, table.payout, strict=True)) == escaped
    rows = Markup(live.buyer.report(job).decode()).tables["Values"][1:-1]
    assert {row[0]: row[-1].split()[0] for row in rows} == paid


def test_the_report_has_the_chosen_model_and_its_scores(live, job):
    result, page = live.buyer.result(job), Markup(live.buyer.report(job).decode())
    assert list(map(tuple, page.tables["Scores"][1:])) == result.scores.table()
    assert f"It is {result.chosen_model['name']} (" in page.text


def test_the_servers_audit_counts_what_an_export_shows(live, job):
    told, checked = live.operator.audit(), live.audit()
    assert (told.entries, told.settled) == (checked.entries, checked.settled)
    with pytest.raises(ApiError, match="role"):
        live.buyer.audit()


@pytest.mark.parametrize("losses", [1, 3])
def test_an_order_whose_answers_are_lost_is_placed_once(live, monkeypatch, losses):
    send, lost, before = httpx.HTTPTransport.handle_request, [], len(live.buyer.valuations())

    def losing(transport, request):
        answer = send(transport, request)
        if request.url.path == "/v1/valuations" and len(lost) < losses:
            lost.append(request.headers["Idempotency-Key"])
            answer.close()
            raise httpx.ReadError("The line dropped.")
        return answer

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", losing)
    order = {"pool": "pool", "validation": VALIDATION, "budget": 700}
    if losses == 3:
        with pytest.raises(UnreachableError) as error:
            live.buyer.submit(**order)
        assert lost[0] in str(error.value)
        order["idempotency_key"] = lost[0]
    live.buyer.wait(live.buyer.submit(**order).id, timeout=120)
    assert (len(lost), len(live.buyer.valuations())) == (losses, before + 1)
