import pytest

from fedworth_server.jobs import scheduler
from fedworth_server.jobs.scheduler import Scheduler


class WouldWaitError(Exception):
    pass


def gets_turn(line, job, alone=False):
    def give_up():
        raise WouldWaitError

    line.enqueue(job, alone)
    try:
        line.take(job, give_up)
    except WouldWaitError:
        return False
    return True


@pytest.fixture
def line():
    return Scheduler(2)


def test_a_job_that_must_work_alone_is_not_overtaken(line):
    assert gets_turn(line, "first")
    assert not gets_turn(line, "suspect", alone=True)
    assert not gets_turn(line, "later")
    line.leave("first")
    assert gets_turn(line, "suspect", alone=True)
    assert not gets_turn(line, "later")


def test_a_long_job_gives_way_only_when_another_waits(line, monkeypatch):
    assert [gets_turn(line, "a"), gets_turn(line, "b"), line.has_room()] == [True, True, False]
    monkeypatch.setattr(scheduler, "TIME_SLICE_SECONDS", -1)
    assert (line.has_room(), line.must_yield("a")) == (True, False)
    assert not gets_turn(line, "c")
    assert (line.has_room(), line.must_yield("a")) == (False, True)
