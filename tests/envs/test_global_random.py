"""Each env's own stream of the global generators."""

import random

import pytest

from pipeline.envs.global_random import GlobalRandom

DRAWS = {
    "words": lambda source: source.getrandbits(32),  # 700 of them cross a refill of the state
    "gaussians": lambda source: source.gauss(),  # every second one draws nothing
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_stream_gives_what_a_generator_of_its_own_would(name):
    draw = DRAWS[name]
    streams = GlobalRandom(2)
    references = [random.Random("0"), random.Random("1")]
    outside = random.getstate()
    with streams.borrowed():
        for row in range(2):
            streams.switch_to(row)
            streams.seed(row)
        for turn in range(700):
            for row, period in enumerate((1, 3)):  # the second env draws only now and then
                streams.switch_to(row)
                if turn % period == 0:
                    assert draw(random) == draw(references[row])
    assert random.getstate() == outside
