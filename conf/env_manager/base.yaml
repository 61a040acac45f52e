# Steps the envs one after another, in the trainer's process.
type: base
max_replay_steps: 10_000  # resume replays episodes up to this long, and starts longer ones afresh
