import os
import shutil
import subprocess
import sys

import pytest

from tests.support.rig import ROOT

pytestmark = pytest.mark.slow


def test_the_wheel_trains_ant_in_a_folder_with_the_users_own_conf(tmp_path):
    source, site, home = tmp_path / "source", tmp_path / "site", tmp_path / "home"
    for name in ("conf", "entry", "pipeline"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", source]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = (source / "dist").glob("*.whl")
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    subprocess.run([*install, wheel], check=True, capture_output=True)
    shutil.rmtree(source)
    for folder, pattern in (("conf", "*.yaml"), ("pipeline", "*.py")):
        assert len(list((site / folder).rglob(pattern))) == len(
            list((ROOT / folder).rglob(pattern))
        )

    (home / "conf").mkdir(parents=True)
    (home / "conf/__init__.py").write_text("raise SystemExit('the wrong conf')")
    (home / "conf/config.yaml").write_text("seed: wrong")
    ant = ["env=ant", "policy=ppo", "seed=0", "max_env_step=1", "env.max_episode_steps=20"]
    options = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    printed = subprocess.check_output([sys.executable, "-m", "entry.onpolicy", *ant], **options)
    assert "Final return" in printed
    assert str(site / "conf") in subprocess.check_output(
        [site / "bin/paceline", "onpolicy", "--info", "searchpath"], **options
    )
