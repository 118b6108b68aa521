"""Sites that lose their place, are asked twice or asked nonsense, or answer falsely."""

import pytest
import torch

from fedworth.errors import InputError
from fedworth.learning.faults import SiteError
from fedworth.learning.trees import site as sites
from tests.support.learning import LAYOUTS, outputs_of
from tests.support.trees import cohort_of, prepare

MODEL, DATA, VALIDATION = prepare("two", trees=3)


class Changed:
    """`change(round, ask)` answers for the site."""

    def __init__(self, site, change):
        self.site, self.change, self.rounds = site, change, 0

    def answer(self, task, request):
        self.rounds, self.task, self.request = self.rounds + 1, task, request
        return self.change(self)

    def honest(self):
        return {k: v.clone() for k, v in self.site.answer(self.task, self.request).items()}


def train(change=Changed.honest):
    def wrap(number, site):
        return Changed(site, change) if number == 2 else site

    cohort = cohort_of(MODEL, DATA, LAYOUTS[1], wrap, remote=True)
    return outputs_of(MODEL.trainer(cohort, VALIDATION, 0)), cohort.rounds


def restarted(site):
    site.site = MODEL.site(DATA.take(slice(2, None, 4)), torch.zeros(150, dtype=torch.int64))


def test_a_round_is_a_level_of_a_tree_and_every_request_fits_its_task():
    tasks = MODEL.tasks(DATA.features.shape[1:], 2, players=1)

    def checked(site):
        assert tasks[site.task].fits(site.request)
        return site.honest()

    assert train(checked)[1] == 3 * 3


def test_only_one_child_and_only_bins_in_use_are_sent():
    asked = []

    def counted(site):
        reply = site.honest()
        assert (reply["sums"] & 0xFFFFFFFF).min() > 0
        asked.append(reply["counts"].shape[1])
        return reply

    train(counted)
    assert asked[:2] == [8, 8]


def test_a_round_that_is_asked_twice_changes_nothing():
    assert train(lambda site: site.honest() and site.honest())[0].equal(train()[0])


def test_a_batch_begins_again_after_a_site_restarts():
    def forgets(site):
        if site.rounds == 5:
            restarted(site)
        return site.honest()

    found, rounds = train(forgets)
    assert found.equal(train()[0])
    assert rounds == 5 + 9


def test_a_site_that_always_forgets_is_at_fault():
    with pytest.raises(SiteError, match="site 2: It lost its place") as raised:
        train(lambda site: restarted(site) or site.honest())
    assert list(raised.value.faults) == [2]


def moved(reply):
    """To the last bin of the first column, where the parent is unlikely to have as much."""
    first = reply["bins"] < VALIDATION.binning.sizes[0]
    return reply | {"bins": reply["bins"].where(~first, VALIDATION.binning.sizes[0] - 1)}


LIES = {
    "floats": (lambda r: r | {"sums": r["sums"].double()}, "bad-reply"),
    "cut short": (lambda r: r | {"sums": r["sums"][:-1]}, "bad-reply"),
    "no counts": (lambda r: {"bins": r["bins"], "sums": r["sums"]}, "bad-reply"),
    "unknown bins": (lambda r: r | {"bins": r["bins"] + 10_000}, "bad-reply"),
    "negative bins": (lambda r: r | {"bins": -1 - r["bins"]}, "bad-reply"),
    "scaled": (lambda r: r | {"sums": r["sums"] * 50}, "false-gradients"),
    "noise": (lambda r: r | {"sums": r["sums"] + r["bins"].long() * 2**32}, "false-gradients"),
    "moved": (moved, "false-gradients"),
}


@pytest.mark.parametrize("lie", LIES)
@pytest.mark.parametrize("task", ["begin", "grow"])
def test_a_false_reply_is_traced_to_its_site(lie, task):
    change, cause = LIES[lie]
    with pytest.raises(SiteError) as raised:
        train(lambda site: change(site.honest()) if site.task == task else site.honest())
    assert {site: fault.cause for site, fault in raised.value.faults.items()} == {2: cause}


def test_one_false_reply_is_never_trained_on():
    noise = LIES["noise"][0]
    found, _ = train(lambda site: noise(site.honest()) if site.rounds == 2 else site.honest())
    assert found.equal(train()[0])


@pytest.mark.parametrize(
    "change",
    [
        lambda r: r | {"splits": r["splits"][:-1]},
        lambda r: r | {"splits": r["splits"] + 5 * (torch.arange(12) == 0).int()},
        lambda r: r | {"splits": r["splits"] - 5 * (torch.arange(12) == 0).int()},
        lambda r: r | {"going_on": r["going_on"][:-1]},
    ],
)
def test_splits_that_do_not_suit_a_site_are_refused(change):
    def misled(site):
        site.request = change(site.request) if site.task == "grow" else site.request
        return site.honest()

    with pytest.raises(InputError, match="do not suit"):
        train(misled)


@pytest.mark.parametrize("limit", ["MAX_STATE_BYTES", "MAX_REPLY_BINS"])
def test_a_batch_too_large_for_a_site_counts_as_a_lack_of_memory(limit, monkeypatch):
    monkeypatch.setattr(sites, limit, 100)
    with pytest.raises(MemoryError):
        train()
