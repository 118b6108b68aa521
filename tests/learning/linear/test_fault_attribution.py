"""Who is blamed when training fails, with sites that are treated as nodes."""

import pytest
import torch
from sklearn.datasets import load_wine

from fedworth.errors import TrainingError
from fedworth.learning import Cohort, Data, Holding, in_process, model_from_json
from fedworth.learning.faults import SiteError
from tests.support.live import Wrapped

X, Y = map(torch.tensor, load_wine(return_X_y=True))
SCALED = (X - X.mean(0)) / X.std(0)


def train(spec, key=None, change=None, features=SCALED):
    """All of four sites together. The third changes its arrays called `key`."""
    model, parts = model_from_json(spec), [Data(features[n::4], Y[n::4], 3) for n in range(4)]
    sites = [model.site(part, torch.zeros_like(part.targets)) for part in parts]
    sites[2] = Wrapped(
        sites[2], lambda task, reply: {k: change(v) if k == key else v for k, v in reply.items()}
    )
    holdings = [Holding(f"site {n}", (n,), (len(part.targets),)) for n, part in enumerate(parts)]
    cohort = Cohort(holdings, in_process(sites), torch.device("cpu"), 2**22)
    torch.manual_seed(0)
    model.trainer(cohort, Data(features, Y, 3), 0).parameters(torch.ones(4, dtype=torch.bool))


def slopes(change):
    """With the intercept's left true, since the first round would give a false one away."""
    return lambda g: torch.cat([change(g[..., :-1]), g[..., -1:]], dim=-1)


@pytest.mark.parametrize(
    ("model", "key", "change", "cause"),
    [
        ("logistic", "gradients", slopes(lambda g: -9 * g), "false-gradients"),
        ("logistic", "gradients", slopes(lambda g: g + torch.randn_like(g)), "false-gradients"),
        (
            "logistic",
            "gradients",
            slopes(lambda g: g + 0.01 * torch.randn_like(g)),
            "false-gradients",
        ),
        ("logistic", "gradients", slopes(lambda g: torch.full_like(g, 3e38)), "false-gradients"),
        ("logistic", "gradients", slopes(lambda g: g.double() * 1e300), "false-gradients"),
        ("logistic", "losses", lambda f: f / 0, "bad-reply"),
        ("logistic", "counts", lambda counts: counts + 1, "bad-reply"),
        ("logistic", "counts", lambda counts: counts.to(torch.int8), "bad-reply"),
        ("mlp", "updates", lambda u: u * torch.nan, "bad-reply"),
        ({"name": "mlp", "strategy": "sequential"}, "models", lambda m: m / 0, "bad-reply"),
    ],
)
def test_only_the_false_site_is_blamed(model, key, change, cause):
    with pytest.raises(SiteError) as caught:
        train(model, key, change)
    assert {site: fault.cause for site, fault in caught.value.faults.items()} == {2: cause}


@pytest.mark.parametrize(
    ("model", "features"),
    [
        ({"name": "logistic", "max_rounds": 6}, SCALED),
        ({"name": "logistic", "tolerance": 1e-30, "max_rounds": 50}, SCALED),
        ({"name": "logistic", "l2": 1e-9, "standardise": False, "max_rounds": 5}, X * 1e3),
        ({"name": "mlp", "hidden": [32] * 4, "learning_rate": 900}, X),
        ({"name": "mlp", "hidden": [32] * 4, "learning_rate": 900, "strategy": "sequential"}, X),
    ],
)
def test_a_failure_that_the_buyer_ordered_is_no_sites_fault(model, features):
    with pytest.raises(TrainingError, match=r"did not converge|diverged") as caught:
        train(model, features=features)
    assert not isinstance(caught.value, SiteError)
