"""What holds for both trading envs."""

import dataclasses
import datetime

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

from pipeline.errors import PacelineError
from pipeline.tasks.trading.options import LimitOrdersOptions, StocksOptions
from tests.support.rig import make_config
from tests.tasks.prices import random_walk, saved

PRICES = ["open", "high", "low", "close"]
both = pytest.mark.parametrize("name", ["Stocks-v0", "LimitOrders-v0"])


def ragged_walk(bars=100):
    """B lists late, and some bars are missing."""
    frame = random_walk(bars)
    return frame.drop([7, 30, 31, *range(bars, bars + 20), 2 * bars + 45])


def trajectory(env, steps):
    env.action_space.seed(0)
    seen = [env.reset(seed=0)[0]]
    return seen + [env.step(env.action_space.sample())[:2] for _ in range(steps)]


@both
@pytest.mark.filterwarnings("error")
def test_gymnasium_accepts_the_env_on_the_built_in_prices(name):
    env = gym.make(name).unwrapped
    check_env(env)
    assert env.tickers == ["AAPL", "FB", "GOOG", "IBM", "MSFT"]


@both
def test_the_vector_env_equals_single_envs(name):
    options = {"data": saved(ragged_walk()), "episode_bars": 9, "features": ["tomorrow"]}
    vector = gym.make_vec(name, 4, **options)
    singles = SyncVectorEnv(
        [lambda: gym.make(name, **options)] * 4, autoreset_mode=AutoresetMode.SAME_STEP
    )
    assert data_equivalence(vector.reset(seed=5)[0], singles.reset(seed=5)[0], exact=True)
    vector.action_space.seed(0)
    endings = 0
    for _ in range(60):
        actions = vector.action_space.sample()
        (*ours, info), (*theirs, their_info) = vector.step(actions), singles.step(actions)
        assert data_equivalence(ours, theirs, exact=True) and ours[0] in vector.observation_space
        for row in np.flatnonzero(ours[2] | ours[3]):
            final = list(iterate(vector.observation_space, info["final_obs"]))[row]
            assert data_equivalence(final, their_info["final_obs"][row], exact=True)
            endings += 1
    assert endings >= 24


@both
def test_a_saved_state_continues_exactly(name):
    first, second = (gym.make_vec(name, 3, episode_bars=5) for _ in range(2))
    trajectory(first, 7)
    second.load_state_dict(first.state_dict())
    for _ in range(12):
        actions = first.action_space.sample()
        assert data_equivalence(first.step(actions), second.step(actions), exact=True)


@pytest.mark.parametrize(("period", "steps"), [("train", 280), ("validation", 20)])
@both
def test_rewriting_later_rows_changes_nothing_before_them(name, period, steps):
    frame = ragged_walk(500)
    cut = frame["date"].unique()[steps + (300 if period == "validation" else 0)]
    later, rewritten = frame["date"] > cut, frame.copy()
    rewritten.loc[later, [*PRICES, "volume", "tomorrow"]] *= 2
    rewritten = rewritten[~later | (frame.index % 3 > 0) | (frame["ticker"] == "A")]
    options = {"features": ["tomorrow"], "period": period, "episode_bars": 500, "jumps": "keep"}
    if name == "Stocks-v0":
        options |= {"turbulence_threshold": 1.5, "eval_turbulence_threshold": 1.5}
    runs, scalers = [], []
    for index, prices in enumerate((frame, rewritten)):
        prices = prices if name == "Stocks-v0" else prices[prices["ticker"] == "C"]
        starts = {"validation_start": "2021-02-24", "test_start": "2021-08-02"}
        env = gym.make(name, data=saved(prices, f"{index}.csv"), **options, **starts)
        env.action_space.seed(0)
        seen = [env.reset(seed=0)[0]]
        for _ in range(steps + 5):
            action = env.action_space.sample()
            if name != "Stocks-v0":  # never sell, and hide the time left, which is the calendar's
                action["order"] = 1
            obs, reward, *_ = env.step(action)
            seen.append((obs if name == "Stocks-v0" else obs["bars"], reward))
        runs.append(seen)
        scalers.append(env.unwrapped.provenance()["scalers"])
    same = [data_equivalence(*pair, exact=True) for pair in zip(*runs, strict=True)]
    assert all(same[1 : steps - 1]) and not same[-1]
    assert (scalers[0] == scalers[1]) == (period == "validation")


@both
def test_observations_do_not_depend_on_units(name):
    frame = ragged_walk()
    scaled = frame.copy()
    scaled[[*PRICES, "volume", "tomorrow"]] *= 1024
    first, second = (
        gym.make_vec(
            name, 8, data=saved(own, f"{capital}.csv"), capital=capital, features=["tomorrow"]
        )
        for own, capital in ((frame, 1e6), (scaled, 1024e6))
    )
    assert data_equivalence(trajectory(first, 40), trajectory(second, 40))


@both
def test_awkward_files_keep_a_fixed_shape_or_name_the_fault(name):
    frame = ragged_walk()
    expected = trajectory(gym.make_vec(name, 2, data=saved(frame)), 30)
    shuffled = frame.iloc[[*range(len(frame)), 3]][::-1]
    got = trajectory(gym.make_vec(name, 2, data=saved(shuffled, "reversed.csv")), 30)
    assert data_equivalence(got, expected, exact=True)
    alone = gym.make_vec(name, 2, data=saved(frame[frame["ticker"] == "B"], "one.csv"))
    assert all(obs in alone.observation_space for obs, _ in trajectory(alone, 60)[1:])
    shuffled.iloc[0, shuffled.columns.get_loc("volume")] += 1
    with pytest.raises(PacelineError, match=r"(?s)A has two .* 2020-01-06.*kwargs.duplicates"):
        gym.make(name, data=saved(shuffled, "conflict.csv"))


@pytest.mark.parametrize(
    ("starts", "firsts"),
    [
        ({}, ["2020-01-01", "2020-03-25", "2020-04-22"]),
        ({"test_start": 20200226}, ["2020-01-01", "2020-02-12", "2020-02-26"]),
        ({"validation_start": "2020-02-01"}, ["2020-01-01", "2020-02-03", "2020-03-26"]),
    ],
)
def test_periods(starts, firsts):
    env = gym.make("Stocks-v0", data=saved(random_walk()), **starts).unwrapped
    assert [first for first, _ in env.provenance()["periods"].values()] == firsts


@both
@pytest.mark.parametrize(("period", "bars"), [("train", range(60)), ("validation", range(60, 80))])
def test_episodes_stay_within_their_period(name, period, bars):
    frame, data = random_walk(), []
    outside = frame["date"] > frame["date"][bars[-1]]
    for index in range(2):
        data.append(saved(frame, f"{index}.csv"))
        frame.loc[outside, PRICES] *= 1.3
    runs = [
        trajectory(gym.make_vec(name, 16, data=path, period=period, episode_bars=7), 50)
        for path in data
    ]
    assert data_equivalence(*runs, exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fees": 0.1}, "Did you mean 'fee'"),
        ({"fee": "1%"}, "fee must be at least 0"),
        ({"episode_bars": 1.5}, "whole number"),
        ({"period": "valid"}, "Did you mean 'validation'"),
        ({"test_start": "01/02/2010"}, "a date such as"),
        ({"test_start": "2030-01-01"}, "test period needs at least 2 bars"),
        ({"validation_start": 2010, "test_start": 2008}, "validation period needs"),
        ({"features": ["vix"]}, "no column 'vix'"),
        ({"data": "nowhere.csv"}, "Cannot read .*nowhere.csv"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(PacelineError, match=message):
        gym.make("Stocks-v0", **options)


def test_a_file_is_read_and_warned_about_once(capsys):
    frame = random_walk()
    frame.loc[50:99, PRICES] /= 4
    data = saved(frame)
    gym.make("Stocks-v0", data=data, jumps="repair")
    gym.make_vec("Stocks-v0", 2, data=data, period="validation", jumps="repair")
    assert capsys.readouterr().err.count("repaired") == 1


@pytest.mark.parametrize(
    ("group", "schema"), [("stocks", StocksOptions), ("limit_orders", LimitOrdersOptions)]
)
def test_the_yaml_lists_every_option_with_the_default_that_gymnasium_users_get(group, schema):
    defaults = dataclasses.asdict(schema()) | {"features": []}
    del defaults["data"], defaults["period"]
    env = make_config(f"env={group}").env
    assert env.kwargs == defaults and env.eval_kwargs == {"period": "validation"}


@both
def test_the_encoding_option_reaches_the_reader(name, tmp_path):
    path = tmp_path / "polish.csv"
    random_walk(60, ["Łódź"]).to_csv(path, index=False, encoding="cp1250")
    assert gym.make(name, data=path, encoding="cp1250").unwrapped.tickers == ["Łódź"]
    with pytest.raises(PacelineError, match=r"(?s)line 2 is not utf-8.*env\.kwargs\.encoding"):
        gym.make(name, data=path, encoding="utf-8")


@pytest.mark.parametrize("start", [20100104, "2010-01-04", datetime.date(2010, 1, 4)])
def test_options_may_be_numpy_numbers_dates_and_tuples(start):
    numbers = {"fee": np.float32(0.25), "episode_bars": np.int64(5), "order_shares": 1e2}
    env = gym.make("Stocks-v0", test_start=start, features=(), **numbers).unwrapped
    assert env.provenance()["periods"]["test"][0] == "2010-01-04"
    options = env.options_class.from_keywords(numbers)
    assert (options.fee, options.episode_bars, options.order_shares) == (0.25, 5, 100)
    assert type(options.order_shares) is int
