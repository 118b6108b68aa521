"""A pool and a node's policy bound a job's work, and not only its rounds."""

import pytest

from fedworth_client import ApiError
from fedworth_client.node.policy import Policy, write_policy
from tests.end_to_end.test_node_process import ENDLESS, TRAIN, VALIDATION
from tests.support.live import FUNDS, live_marketplace


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with live_marketplace(tmp_path_factory.mktemp("work")) as live:
        yield live


def start(live, pool, **rules):
    live.pool(pool, VALIDATION, "target", **rules)
    return [live.run(live.join(pool, f"{pool}{at}", TRAIN[at::3])) for at in range(3)]


def test_a_pool_refuses_too_much_work_before_any_money_moves_and_a_node_before_it_computes(live):
    nodes, validation = start(live, "usual"), live.write(VALIDATION)
    too_much = (
        r"about 1\d,\d{3} seconds of computing for each 1,000 rows, and this pool allows 7,200"
    )
    with pytest.raises(ApiError, match=too_much):
        live.buyer.quote("usual", settings=ENDLESS)
    with pytest.raises(ApiError, match=too_much):
        live.buyer.submit("usual", validation, budget=1000, settings=ENDLESS)
    assert live.buyer.account().balance == FUNDS

    live.operator.edit_pool("usual", most_work=0)
    for node in nodes:
        write_policy(node.path, Policy(most_hours=0.25))
    ended = live.order("usual", validation, **ENDLESS)
    assert ended.state == "refunded"
    reason = "The job needs more hours than the node's policy allows: 0.25."
    assert [each.reason for each in ended.refusals] == [reason] * 3
    assert live.audit()


def test_a_job_whose_roster_makes_too_much_work_is_refunded(live):
    """Planned for a row of each contributor, it then finds 400."""
    for node in start(live, "rows", most_work=1):
        write_policy(node.path, Policy(row_level=True))
    model = {"name": "mlp", "epochs": 2}
    ended = live.order("rows", VALIDATION, players="rows", model=model, max_trainings=100_000)
    assert "past a limit on players, trainings or work" in ended.reason
