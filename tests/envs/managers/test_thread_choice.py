import pytest

from pipeline.envs.managers.thread_choice import ThreadChoice


def play(choice, seconds_by_threads, steps):
    used = []
    for _ in range(steps):
        used.append(choice.threads)
        choice.add(seconds_by_threads[choice.threads])
    return used


def test_the_faster_choice_is_kept_until_the_other_becomes_faster():
    choice = ThreadChoice(4)
    assert play(choice, {1: 100e-6, 4: 110e-6}, 296) == [4] * 32 + [1] * 264
    assert play(choice, {1: 100e-6, 4: 90e-6}, 264) == [4] * 264


def test_trials_of_a_much_slower_choice_take_about_a_hundredth_of_the_time():
    seconds = {1: 800e-6, 16: 100e-6}
    used = play(ThreadChoice(16), seconds, 56_080)
    assert sum(map(seconds.get, used)) == pytest.approx(1.01 * len(used) * seconds[16], rel=1e-4)


def test_long_steps_stay_on_all_threads():
    assert set(play(ThreadChoice(2), {2: 0.01}, 1000)) == {2}
