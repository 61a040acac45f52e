"""The limit: MuJoCo's physics alone, on every core, under the actions of an untrained agent."""

import json
import math
import sys
import time

import gymnasium as gym
import numpy as np
from mujoco.batch import Batch

ENVS, STEPS_PER_EPISODE, SECONDS = 64, 200, 4
SIGMA = math.exp(-0.8)  # of Ant's recipe. Uniform actions keep the ant in the air, which is cheaper


def main() -> None:
    env = gym.make(sys.argv[1]).unwrapped
    batch, rng = Batch(env.model, ENVS), np.random.default_rng(0)
    started, steps = time.monotonic(), 0
    while time.monotonic() - started < SECONDS:
        batch.reset()
        for controls in rng.normal(0, SIGMA, (STEPS_PER_EPISODE, ENVS, env.model.nu)):
            batch.ctrl = controls.clip(-1, 1)
            batch.step(nstep=env.frame_skip)
        steps += STEPS_PER_EPISODE * ENVS
    print(json.dumps({"steps_per_second": steps / (time.monotonic() - started)}))


if __name__ == "__main__":
    main()
