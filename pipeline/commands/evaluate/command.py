"""The `evaluate` command. It checks what it can before the slow import of torch."""

import json
from typing import Any

from pipeline.commands.evaluate import display
from pipeline.commands.evaluate.options import EvaluateOptions
from pipeline.commands.paths import output_file, run_folder
from pipeline.commands.statistics import mean_estimate
from pipeline.errors import ConfigError, SeveralAgentsError
from pipeline.system.files import write_atomically
from pipeline.system.messages import format_return, logger


def evaluate(options: EvaluateOptions) -> dict[str, Any]:
    score = score_agent(options)
    print(_describe(score, options.checkpoint))
    return score


def score_agent(options: EvaluateOptions, make_env: Any = None) -> dict[str, Any]:
    """Returns what `out` would hold."""
    _check(options)
    run_dir = None if options.run is None else run_folder(options.run)
    out = None if options.out is None else output_file(options.out, "out")
    video = None if options.video is None else output_file(options.video, "video")
    if video is not None:
        display.prepare_to_draw()
    from pipeline.commands.evaluate import showing
    from pipeline.commands.evaluate.player import Player

    try:
        player = Player(options, run_dir, make_env)
    except SeveralAgentsError:  # what a function makes shows only once it has been tried
        if run_dir is not None:
            raise
        player = Player(options, run_dir, make_env, is_game=True)
    if options.dataset is not None and player.source.config.agents is not None:
        raise ConfigError("dataset: a Minari dataset holds one agent, and this env has several.")
    changes = player.changes_to_the_env(run_dir, make_env) if run_dir and make_env else ""
    if changes:
        logger.info(f"This is another env than the one that the run trained in: {changes}.")
    if video is not None:
        seconds = showing.record(player, video, options.n_episode_shown, options.video_seconds)
        logger.info(f"Recorded {seconds:,.1f} s in {video}")
    if options.window:
        showing.watch(player, options.n_episode_shown)
    if options.dataset is None:
        episodes = player.play()
    else:
        from pipeline.commands.evaluate.dataset import play_into  # it needs an extra

        episodes = play_into(options.dataset, player)
    mean, interval = mean_estimate(episodes.returns)
    score = {
        "env_id": player.env_id,
        "env_changes": changes or None,
        "agent": player.agent,
        "env_step": player.trained_steps,
        "mean_return": mean,
        "confidence_interval": interval,
        "returns": episodes.returns,
        "lengths": episodes.lengths,
        "info": episodes.mean_info(player.metric_key),
        "episodes_with": episodes.episodes_with(),
        "failed_episodes": episodes.failed,
        "cut_episodes": episodes.cut,
    }
    if player.opponent is not None:
        score["opponent"] = player.opponent
    if episodes.cut:
        logger.warning(
            f"{episodes.cut} episodes had not ended after {player.step_limit:,} steps, and "
            "were cut there. env.max_episode_steps sets another limit."
        )
    if out is not None:
        write_atomically(out, json.dumps(score, indent=2).encode() + b"\n")
    return score


def _check(options: EvaluateOptions) -> None:
    if options.run is None and (options.agent != "random" or options.env.id is None):
        raise ConfigError("Name a run with run=DIR, or play without one: agent=random env.id=ID")
    if options.video_seconds is not None and options.video is None:
        raise ConfigError("video_seconds needs video=FILE.mp4 or video=FILE.gif.")
    if options.n_episode_shown > 1 and options.video is None and not options.window:
        raise ConfigError("n_episode_shown needs video=FILE or window=true.")
    if options.video is not None:
        display.require_encoder()
    if options.window:
        display.require_screen()


def _describe(score: dict[str, Any], checkpoint: str) -> str:
    returns, lengths, interval = score["returns"], score["lengths"], score["confidence_interval"]
    origin = ""
    if score["env_step"] is not None:
        origin = f" (checkpoint '{checkpoint}', from step {score['env_step']:,})"
    spread = "one episode gives no confidence interval"
    if interval is not None:
        spread = f"95% confidence interval {' to '.join(map(format_return, interval))}"
    lines = [
        f"{score['env_id']}, {score['agent']} agent{origin}",
        f"Mean return {format_return(score['mean_return'])}, {spread}",
        f"Episodes {len(returns)}, lowest {format_return(min(returns))}, "
        f"highest {format_return(max(returns))}, mean length {sum(lengths) / len(lengths):,.1f}",
    ]
    if "opponent" in score:
        lines.append("Against random play, with an even share of the episodes on each team")
    if failed := score["failed_episodes"]:
        lines.append(f"Failed episodes {failed}: none counts as better than the worst whole one")
    lines += [f"Mean {key} {format_return(mean)}" for key, mean in score["info"].items()]
    lines += [
        f"{count} of {len(returns)} episodes gave a number for {key}"
        for key, count in score["episodes_with"].items()
    ]
    return "\n".join(lines)
