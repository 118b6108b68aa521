from types import SimpleNamespace

from fedworth.federation import participant
from fedworth.learning.interruption import check_interrupted


def test_a_long_round_gives_way_only_while_a_job_of_short_ones_is_at_work_and_not_for_ever(
    monkeypatch,
):
    clock, pauses = SimpleNamespace(now=0.0), []
    told = SimpleNamespace(
        thread_time=lambda: clock.now, monotonic=lambda: clock.now, sleep=pauses.append
    )
    monkeypatch.setattr(participant, "time", told)

    def answer(task, request):
        for _ in range(request["steps"]):
            clock.now += 0.125
            check_interrupted()

    def pauses_of(name, steps):
        pauses.clear()
        jobs.answer(name, "task", {"steps": steps})
        return len(pauses)

    jobs = participant._Jobs(lambda offer: (SimpleNamespace(answer=answer), {}))
    jobs.accept("heavy", {})
    assert pauses_of("heavy", 20) == 0
    jobs.accept("light", {})
    assert [pauses_of("heavy", 3), pauses_of("light", 1), pauses_of("heavy", 7)] == [3, 0, 3]
    assert pauses_of("heavy", 20) == 0
    assert [pauses_of("light", 1), pauses_of("heavy", 7)] == [0, 3]
    clock.now += participant.FAVOURED_SECONDS
    assert [pauses_of("light", 1), pauses_of("heavy", 7)] == [0, 0]
