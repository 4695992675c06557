import pytest

import search
from search.errors import SearchError
from search.running.messages import Report
from tests.search.searches import Level, planned
from tests.spaces import TOOLS

FULL_CARD = "OutOfMemoryError: CUDA out of memory"


@pytest.fixture
def unstarted(prepared):
    return planned(prepared, TOOLS)


def fail(level, times):
    return [level.run(error=FULL_CARD) for _ in range(times)]


def test_a_lasting_fault_halts_the_search_and_uses_none_of_its_budget(unstarted):
    level = Level(unstarted, trials=12)
    level.run()
    fail(level, 4)
    with pytest.raises(SearchError, match=f"The last 5 trials all failed.*\n{FULL_CARD}"):
        fail(level, 1)
    assert level.board.status("failed", {}).trials.failed == 5
    resumed = Level(unstarted, trials=12)
    numbers = []
    while resumed.schedule.has_work:
        numbers.append(resumed.run())
    assert numbers == list(range(1, 12))
    assert resumed.states() == ["complete"] * 12


def test_failures_between_successes_are_final_and_do_not_halt(unstarted):
    level = Level(unstarted, trials=12)
    for _ in range(2):
        fail(level, 4)
        level.run()
    fail(level, 2)
    level.schedule.close()
    assert level.states() == (["failed"] * 4 + ["complete"]) * 2 + ["failed"] * 2
    assert list(level.mirrored.values()) == level.states()
    assert level.board.status("finished", {}).trials.failed == 10


def test_a_fault_that_takes_a_levels_last_trials_is_no_success_and_cannot_block_it_for_good(unstarted):
    level = Level(unstarted, trials=4)
    level.run()
    fail(level, 3)
    with pytest.raises(SearchError, match="The last 3 trials all failed"):
        level.schedule.close()
    resumed = Level(unstarted, trials=4)
    assert fail(resumed, 3) == [1, 2, 3]
    resumed.schedule.close()
    assert resumed.states() == ["complete", "failed", "failed", "failed"]


def test_a_levels_only_trial_can_be_resumed_however_often_it_has_failed(unstarted):
    for _ in range(3):
        level = Level(unstarted, trials=1)
        fail(level, 1)
        with pytest.raises(SearchError, match="The first trial failed"):
            level.schedule.close()
    level = Level(unstarted, trials=1)
    level.run()
    assert level.states() == ["complete"]


def test_a_trial_that_loses_its_worker_runs_three_times_under_its_number(unstarted):
    level = Level(unstarted)
    for _ in range(3):
        assert level.schedule.start("key").number == 0
        level.schedule.lose("key", "the node is gone")
    assert level.run() == 1
    assert "Its worker died 3 times" in level.study.records()[0].outcome.error
    assert search.read_logs("s", workspace=unstarted.workspace)["text"].count("the node is gone") == 3


def test_no_trial_starts_after_the_deadline_once_one_has_come_through(unstarted):
    level = Level(unstarted, deadline=10)
    level.now = 11
    fail(level, 1)
    assert level.schedule.has_work
    level.run()
    assert not level.schedule.has_work


def test_what_would_fail_any_trial_halts_at_once_and_leaves_the_trial_to_resume(unstarted):
    level = Level(unstarted)
    level.schedule.start("key")
    with pytest.raises(SearchError, match="no usable GPU"):
        level.schedule.hear("key", Report(halt="no usable GPU"))
    assert Level(unstarted).study.unfinished == [0]


def test_one_full_card_among_working_ones_never_uses_up_the_budget(unstarted):
    for _ in range(2):
        level = Level(unstarted, trials=16)
        with pytest.raises(SearchError, match="trials on gpu 3 all failed"):
            while level.schedule.has_work:
                level.run(error=FULL_CARD, device="gpu 3")
                level.run(error=FULL_CARD, device="gpu 3")
                level.run(device="gpu 0")
            level.schedule.close()
        assert "failed" not in level.states()
