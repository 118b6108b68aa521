import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from fedworth import InputError
from fedworth.learning import Data, model_from_json
from tests.support.games import every_coalition
from tests.support.learning import LAYOUTS, cohort_of, outputs_of, owners_of, trainer_for


@pytest.mark.parametrize("name", ["diabetes", "cancer", "wine"])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(
    ("spec", "alpha"),
    [
        ({}, lambda rows: 0.1 * 90),
        ({"average": "coalition", "l2": 0.5}, lambda rows: 0.5 * rows),
        ({"standardise": False, "l2": 1e-3}, lambda rows: 1e-3 * 90),
    ],
    ids=["default", "averaged", "unscaled"],
)
def test_every_coalitions_model_is_scikit_learns_on_the_pooled_rows(name, layout, spec, alpha):
    trainer, data, validation = trainer_for({"name": "ridge", **spec}, name, layout)
    x, held = (np.c_[d.features.numpy(), np.ones(len(d.targets))] for d in (data, validation))
    y = np.eye(data.classes)[data.targets] if data.classes else data.targets.numpy()
    outputs = outputs_of(trainer)
    assert not outputs[0].any()
    for coalition, found in zip(every_coalition(4)[1:], outputs[1:], strict=True):
        rows = coalition[owners_of(data)]
        fit = Ridge(alpha(rows.sum()), fit_intercept=False, solver="svd").fit(x[rows], y[rows])
        np.testing.assert_allclose(found, fit.predict(held).reshape(60, -1).T, atol=1e-6)


def test_any_number_of_batches_takes_one_round_in_all():
    trainer = trainer_for("ridge", "wine")[0]
    together = outputs_of(trainer)
    alone = torch.cat([outputs_of(trainer, row[None]) for row in every_coalition(4)])
    np.testing.assert_allclose(alone, together, atol=1e-12)
    assert trainer.cohort.rounds == 1


def test_moments_that_would_not_fit_are_refused_before_they_are_computed():
    model = model_from_json("ridge")
    with pytest.raises(InputError, match="at most 4,096 encoded columns"):
        model.check((3, 64, 64), 2)
    data = Data(torch.zeros(200, 1000), torch.zeros(200), 0)
    cohort = cohort_of(model, data, np.arange(200), [range(200)])
    with pytest.raises(InputError, match="the limit is 512"):
        model.trainer(cohort, data, seed=0)
    assert cohort.rounds == 0
