"""What Stable-Baselines3 and CleanRL call our keys."""

# Their names; then our key, and what else to know.
_TABLE = {
    "gamma discount": ("policy.discount_factor", ""),
    "lam lambda": ("policy.gae_lambda", ""),
    "n_steps num_steps": ("collector.n_sample", "It counts the steps of all envs together."),
    "n_envs num_envs": ("collector.env_num", ""),
    "ent_coef entropy_coef": ("policy.entropy_weight", ""),
    "vf_coef value_coef": ("policy.value_weight", "It multiplies half the squared error."),
    "lr": ("learner.learning_rate", ""),
    "anneal_lr": ("learner.lr_schedule", "Set it to linear."),
    "total_timesteps n_timesteps timesteps total_steps": ("max_env_step", ""),
    "n_epochs update_epochs epochs": ("learner.epoch_per_collect", ""),
    "minibatch_size": ("learner.batch_size", ""),
    "num_minibatches": ("learner.batch_size", "It gives their size, not their number."),
    "clip_range clip_coef": ("policy.clip_ratio", ""),
    "clip_range_vf clip_vloss": ("policy.value_clip", "It is true or false."),
    "max_grad_norm": ("learner.grad_clip_value", ""),
    "normalize_advantage norm_adv": ("policy.adv_norm", ""),
    "normalize": ("env.norm_obs", "There is env.norm_reward too."),
    "net_arch policy_kwargs": ("model.encoder_hidden_size_list", ""),
    "activation_fn": ("model.activation", ""),
    "log_std_init": ("model.log_sigma_init", ""),
    "features_extractor_class": ("model.encoder", ""),
    "env_id": ("env.id", ""),
    "env_kwargs": ("env.kwargs", ""),
    "env_wrapper wrapper_class": ("env.wrappers", ""),
    "info_keywords": ("env.info_keys", ""),
    "buffer_size": ("learner.replay_buffer_size", ""),
    "learning_starts": ("learner.random_collect_size", ""),
    "train_freq train_frequency gradient_steps": (
        "learner.replay_ratio",
        "It is the samples trained on for each env step.",
    ),
    "target_update_interval target_network_frequency": (
        "policy.target_update_freq",
        "It counts minibatches.",
    ),
    "exploration_fraction": ("policy.explore_decay_env_steps", "It counts env steps."),
    "exploration_initial_eps start_e": ("policy.epsilon_max", ""),
    "exploration_final_eps end_e": ("policy.epsilon_floor", ""),
    "eval_freq": ("evaluator.every_env_steps", ""),
    "n_eval_episodes eval_episodes": ("evaluator.n_episode", ""),
    "reward_threshold": ("env.stop_value", ""),
    "save_freq": ("checkpoint.keep_every_env_steps", ""),
    "tensorboard_log track": ("loggers", ""),
    "cuda": ("device", ""),
}
_OURS = {name: ours for names, ours in _TABLE.items() for name in names.split()}


def our_name_for(key: str) -> str | None:
    """Offer our key in a sentence, if the last part of `key` is another library's name."""
    if (found := _OURS.get(key.rpartition(".")[2].replace("-", "_"))) is None:
        return None
    return f"Did you mean '{found[0]}'? {found[1]}".strip()
