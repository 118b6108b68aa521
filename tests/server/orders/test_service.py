"""What an order logs and shows. The test plays the coordinator."""

import hashlib
from dataclasses import replace

import pandas as pd
import pytest

from fedworth.errors import InputError
from fedworth_client import ApiError, Client
from fedworth_marketplace.valuations import jobs
from fedworth_server.orders.service import OrderService
from tests.support.market import SCHEMA, play
from tests.support.market_server import enrol, serving, stock

NUMERIC = SCHEMA | {"classes": []}
BASE = b"x,y\r\n7,a\r\n8,b\r\n"


@pytest.fixture
def served(tmp_path):
    with (
        serving(tmp_path, max_upload_mib=1) as served,
        Client(served.address, stock(served)) as served.buyer,
    ):
        yield served


@pytest.mark.parametrize(
    ("schema", "asked", "default"),
    [
        (SCHEMA, None, "auto"),
        (NUMERIC, None, "auto"),
        (SCHEMA, "logistic", "logistic"),
        (NUMERIC, "logistic", "ridge"),
        (NUMERIC, "ridge", "ridge"),
    ],
)
def test_an_order_that_names_no_model_gets_the_pools(served, schema, asked, default):
    assert served.operator.create_pool("new", schema, default_model=asked).default_model == default
    assert served.buyer.quote("new").settings["model"]["name"] == default
    named = served.buyer.quote("new", settings={"model": "trees"})
    assert named.settings["model"]["name"] == "trees"


def test_a_pool_takes_no_other_default_model(served):
    with pytest.raises(ApiError, match="default_model is auto or logistic, not 'cnn'"):
        served.operator.create_pool("new", SCHEMA, default_model="cnn")


def test_a_buyer_is_shown_its_order_and_older_nodes_what_they_can_read(served):
    settings = {"metric": "recall", "positive": "a", "class_weight": "balanced"}
    placed = served.buyer.submit("pool", served.validation, budget=10, settings=settings)
    assert placed.settings == served.buyer.quote("pool", settings=settings).settings
    assert placed.settings["model"] == {"name": "auto", "class_weight": "balanced"}
    assert (placed.settings["metric"], placed.settings["positive"]) == ("recall", "a")
    logged = jobs.claim(served.market).terms.settings
    assert (logged["model"]["name"], logged["metric"]) == ("logistic", "log_loss")
    assert "positive" not in logged


def test_a_released_model_logs_no_later_field(served):
    served.buyer.submit("pool", served.validation, budget=10, settings={"model": "logistic"})
    entry = jobs.claim(served.market).terms_entry
    assert (b"overrides" in entry, b"base" in entry, b"logistic" in entry) == (False, False, True)


def test_a_base_reaches_the_job_and_its_hash_the_terms(served):
    frame = pd.DataFrame({"x": [7, 8], "y": ["a", "b"]})
    order = {"pool": "pool", "validation": served.validation, "budget": 10, "idempotency_key": "k"}
    placed, job = served.buyer.submit(**order, base=frame), jobs.claim(served.market)
    assert jobs.files_of(served.market, job.id, lease=job.lease).base == (BASE, "the base")
    assert placed.base_sha256 == job.terms.base_sha256 == hashlib.sha256(BASE).hexdigest()
    assert served.buyer.submit(**order, base=frame).id == placed.id
    with pytest.raises(ApiError) as refusal:
        served.buyer.submit(**order, base=frame[::-1])
    assert refusal.value.status == 409


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (b"x,y\n1,c\n", 422, "own.csv.*'c'"),
        (b"x\n1\n", 422, "own.csv.*y"),
        (b"x,y\n", 422, "own.csv"),
        (b"", 422, "own.csv"),
        (b"x,y\n" + b"1,a\n" * 2**18, 413, "1 MiB together"),
    ],
    ids=["class", "label", "no rows", "empty", "large"],
)
def test_a_bad_base_is_refused_before_any_money_moves(served, tmp_path, content, status, cause):
    (base := tmp_path / "own.csv").write_bytes(content)
    size = served.operator.checkpoint().size
    with pytest.raises(ApiError, match=cause) as refusal:
        served.buyer.submit("pool", served.validation, budget=10, base=base)
    assert (refusal.value.status, served.operator.checkpoint().size) == (status, size)


def test_an_order_is_cancelled_where_a_server_ignores_a_part(served, monkeypatch):
    place = OrderService.place

    def as_released(service, buyer, request, *more):
        files = {"validation": request.files["validation"]}
        return place(service, buyer, replace(request, files=files, min_gain=None), *more)

    monkeypatch.setattr(OrderService, "place", as_released)
    with pytest.raises(InputError, match="takes no base"):
        served.buyer.submit("pool", served.validation, budget=10, base=served.validation)
    with pytest.raises(InputError, match="takes no min_gain"):
        served.buyer.submit("pool", served.validation, budget=10, min_gain=0)
    assert [each.refund for each in served.buyer.valuations()] == [10, 10]


def test_a_result_from_before_scores_has_none(served):
    placed = served.buyer.submit("pool", served.validation, budget=10)
    play(served.market, served.keys, [0.3, 0.2, 0.1])
    result = served.buyer.result(placed.id)
    assert (result.scores, result.chosen_model) == (None, None)


def test_a_quote_is_exact_only_if_no_cost_can_cut_the_plan(served):
    def quote(**settings):
        found = served.buyer.quote("pool", settings={"method": "shapley"} | settings)
        cut = [each for each in found.notes if "as few as 128" in each]
        return found.exact, found.trainings, len(cut)

    assert quote() == (True, 8, 0)
    for number in range(6):
        enrol(served, f"Owner {number}")
    assert quote() == quote(model="trees") == (False, 512, 1)
    assert quote(max_trainings=512) == quote(model="logistic") == (True, 512, 0)


def test_a_quote_says_what_its_rounds_assume(served):
    def quote(**settings):
        return served.buyer.quote("pool", settings=settings)

    assert "chosen once the job starts" in quote().notes[0]
    assert quote(model="logistic").notes == []
    assert "chosen once" not in " ".join(quote(players="rows").notes)
    # One batch for the game, and one for the delivered model.
    assert quote(model={"name": "trees", "trees": 30, "depth": 3}).rounds == 2 * 30 * 3


def test_past_the_limit_on_weights_trees_are_refused_and_auto_is_linear(tmp_path):
    with (
        serving(tmp_path, max_weights=50) as served,
        Client(served.address, stock(served)) as buyer,
    ):
        with pytest.raises(ApiError, match="3,200 weights, and this server allows 50"):
            buyer.quote("pool", settings={"model": "trees"})
        quote = buyer.quote("pool")
        assert (quote.settings["model"]["name"], quote.notes) == ("auto", [])
