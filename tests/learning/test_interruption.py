"""Every model that a node serves can be interrupted inside a round."""

import pytest
import torch

from fedworth.engine import Preparation, Settings
from fedworth.learning.interruption import check_interrupted, interruptible
from tests.support.games import every_coalition
from tests.support.trees import cohort_of, conformed


class Stop(BaseException):
    pass


def stop():
    raise Stop


class Stopped:
    """Only the site is interruptible, and not the coordinator's half."""

    def __init__(self, number, site):
        self.site = site

    def answer(self, task, request):
        with interruptible(stop):
            return self.site.answer(task, request)


@pytest.mark.parametrize(
    "model",
    [
        *("logistic", "ridge", "trees", "cnn"),
        *({"name": "mlp", "strategy": each} for each in ("fedavg", "sequential", "replay")),
    ],
    ids=str,
)
def test_a_site_stops_inside_its_round(model):
    rows, held = conformed("two", 600)
    prepared = Preparation.fit(
        Settings.from_json({"model": model}), held, None, torch.device("cpu")
    )
    model = prepared.settings.model
    cohort = cohort_of(model, prepared.encode(rows), [[0, 1], [2, 3]], Stopped, remote=True)
    members = torch.tensor(every_coalition(4))
    with pytest.raises(Stop):
        model.trainer(cohort, prepared.validation, 0).utilities(members, lambda outputs: outputs)


def test_an_inner_check_adds_to_the_outer_one_and_ends_with_its_block():
    called = []
    with interruptible(lambda: called.append("outer")):
        with interruptible(lambda: called.append("inner")):
            check_interrupted()
        check_interrupted()
    check_interrupted()
    assert called == ["outer", "inner", "outer"]
