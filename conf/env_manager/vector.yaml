# Uses the env's own vector entry point, which steps all copies in one call.
type: vector
max_replay_steps: 10_000  # resume replays up to this many calls, and starts afresh past that
