import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import imageio_ffmpeg
import numpy as np
import pytest
import torch
from PIL import Image

from pipeline.models.random_actor import RandomActor
from pipeline.spaces.layout import Layout
from tests.support.commands import Mixed, call
from tests.support.rig import ENVIRON, command, toy, train

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _headless():
    with mock.patch.dict(os.environ):
        for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
            os.environ.pop(name, None)
        yield


@pytest.fixture(scope="module")
def lamp(tmp_path_factory):
    run = tmp_path_factory.mktemp("lamp")
    train(
        run, *toy("Counter"), "env.id=tests.support.commands:Lamp-v0", "+env.eval_kwargs.length=8"
    )
    return run


def names_in(folder):
    return [path.name for path in Path(folder).iterdir()]


def score(*arguments):
    call("evaluate", *arguments, "out=score.json")
    return json.loads(Path("score.json").read_text())


def test_a_copied_run_is_scored_in_its_evaluation_env(lamp, capsys):
    shutil.copytree(lamp / "checkpoints", "copy/checkpoints")
    shutil.copy(lamp / "config.yaml", "copy")  # only it may name code to import
    assert score("run=copy", "n_episode=3")["returns"] == [8, 8, 8]
    assert "Mean return 8, 95% confidence interval 8 to 8" in capsys.readouterr().out
    assert score("run=copy", "+env.kwargs.length=5")["mean_return"] == 5
    assert score("run=copy", "env.max_episode_steps=2")["mean_return"] == 2


def test_scores_repeat_and_depend_on_the_seed_and_the_way_of_acting(tmp_path):
    summary = train(tmp_path / "run", *toy("Drift"))
    greedy, sampled, again, reseeded = (
        score("run=run", "n_episode=2", option)["mean_return"]
        for option in ("agent=greedy", "agent=sampled", "agent=sampled", "seed=1")
    )
    assert sampled == again
    assert len({greedy, sampled, reseeded, summary["best_return"]}) == 4


def test_a_run_that_evaluates_on_one_episode_does_not_repeat_it(tmp_path):
    train(tmp_path / "run", *toy("Counter"), "evaluator.n_episode=1")
    greedy, sampled = score("run=run"), score("run=run", "agent=sampled")
    assert (greedy["returns"], greedy["confidence_interval"]) == ([3], None)
    assert sampled["returns"] == [3] * 20


def test_a_random_agent_needs_no_run_and_obeys_masks():
    result = score("agent=random", "env.id=tests.support.envs:Courier-v0", "n_episode=50")
    assert result["lengths"] == [4] * 50 and 0 < result["mean_return"] < 0.5


def test_a_random_agent_is_uniform_within_the_bounds():
    layout = Layout(Mixed().observation_space, Mixed().action_space)
    actor = RandomActor(layout)
    with torch.no_grad():
        rows = actor.act(None, actor.initial_hidden(8000))[0].sample(
            torch.Generator().manual_seed(0)
        )
    numbers, choices = layout.codec.decode(rows.numpy())
    assert np.histogram(numbers[:, 2], 4, (10, 20))[0] == pytest.approx([2000] * 4, rel=0.08)
    assert np.bincount(choices[:, 1] - 5) == pytest.approx([2000] * 4, rel=0.08)


def test_an_mp4_holds_every_step_at_the_envs_own_speed(lamp):
    call("evaluate", f"run={lamp}", "video=clips/out.mp4", "n_episode_shown=2")
    details, *frames = imageio_ffmpeg.read_frames("clips/out.mp4")
    assert details["fps"] == 50 and names_in("clips") == ["out.mp4"]
    assert [frame[0] for frame in frames] == pytest.approx([*range(20, 161, 20)] * 2, abs=8)


def test_a_gif_skips_steps_to_keep_that_speed_and_can_be_cut(lamp):
    call("evaluate", f"run={lamp}", "video=out.gif", "video_seconds=0.12")
    with Image.open("out.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (3, 40)
        gif.seek(2)
        assert gif.convert("L").getpixel((0, 0)) == pytest.approx(100, abs=2)


def test_a_failed_recording_leaves_the_old_video(lamp):
    Path("out.mp4").write_text("old")
    with pytest.raises(SystemExit, match=r"render\(\) must return"):
        call("evaluate", f"run={lamp}", "video=out.mp4", "+env.kwargs.broken_at=3")
    assert names_in(".") == ["out.mp4"] and Path("out.mp4").read_text() == "old"


def test_mujoco_with_no_display_gives_a_video_or_says_what_to_install(tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delitem(ENVIRON, name, raising=False)
    small = "+env.kwargs.width=64", "+env.kwargs.height=48", "env.max_episode_steps=3"
    arguments = "agent=random", "env.id=Ant-v5", "n_episode=1", "video=ant.mp4", *small
    result = command(*arguments, module="entry.evaluate", cwd=tmp_path)
    if result.returncode:
        [line] = result.stderr.splitlines()
        assert "apt-get install libosmesa6" in line and not names_in(".") and not result.stdout
    else:
        details, *frames = imageio_ffmpeg.read_frames("ant.mp4")
        assert details["size"] == (64, 48) and len(frames) == 3
        assert np.frombuffer(frames[0], np.uint8).std() > 20


def test_a_program_can_film_an_agent_and_then_export_it(tmp_path):
    train(tmp_path / "run", *toy("OneValid", size=5))
    program = """
import contextlib
from tests.support.commands import call
with contextlib.suppress(SystemExit):  # on a machine that cannot draw
    call("evaluate", "agent=random", "env.id=Ant-v5", "env.max_episode_steps=3", "video=ant.mp4")
call("export", "run=run", "out=agent.onnx")
"""
    subprocess.run([sys.executable, "-c", program], env=ENVIRON, check=True)
    assert Path("agent.onnx").exists()


def test_a_backend_that_cannot_draw_is_named_before_any_episode(monkeypatch):
    import mujoco  # noqa: F401 - so that the setting below cannot reach other tests

    monkeypatch.setenv("MUJOCO_GL", "glfw")  # it needs a display
    with pytest.raises(SystemExit, match=r"MUJOCO_GL=glfw does not work.*install libosmesa6"):
        call("evaluate", "agent=random", "env.id=Ant-v5", "video=ant.mp4")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run=nowhere"], "no folder nowhere"),
        (["run=null"], "Name a run"),
        (["video=out.avi"], "ends in .mp4 or .gif"),
        (["window=true"], "needs a display"),
        (["env.id=CartPole-v1"], "no option 'length'"),
        (["env.id=tests.support.envs:Counter-v0", "video=out.mp4"], "cannot be shown"),
    ],
)
def test_mistakes_are_named(arguments, message, lamp):
    with pytest.raises(SystemExit, match=message):
        call("evaluate", f"run={lamp}", *arguments)


def test_an_env_with_other_spaces_is_refused(tmp_path):
    train(tmp_path / "run", *toy("OneValid", size=5))
    with pytest.raises(SystemExit, match=r"does not fit.*Discrete\(5\).*Discrete\(6\)"):
        call("evaluate", "run=run", "+env.kwargs.size=6")
