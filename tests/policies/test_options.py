"""Every key that an algorithm accepts changes what it learns. A new key needs an entry here."""

import functools

import pytest

from pipeline.config.parts import policy_names
from pipeline.errors import PacelineError
from pipeline.system.validation import dotted, to_plain
from tests.support.rig import ROOT, Rig, by_episodes, make_config, toy, toy_dqn

pytestmark = pytest.mark.slow

SECTIONS = ("policy.", "model.", "learner.", "collector.", "reward_model.")
OFF_POLICY = ("dqn", "sac", "td3")

# Each key's other values. A boolean needs none: it is flipped.
VALUES = {
    "policy.discount_factor": [0.5],
    "policy.gae_lambda": [0.5],
    "policy.discount_ramp_env_steps": [1000],
    "policy.discount_ramp_start": [0.5],
    "policy.clip_ratio": [0.01],
    "policy.dual_clip": [1.001],
    "policy.value_weight": [5],
    "policy.entropy_weight": [0.5],
    "policy.target_critic_tau": [0.01],
    "policy.nstep": [2],
    "policy.target_update_freq": [1],
    "policy.huber_delta": [0.01],
    "policy.explore_share_end": [1],
    "policy.explore_decay_env_steps": [1],
    "policy.epsilon_max": [0],
    "policy.epsilon_floor": [1],
    "policy.target_theta": [0.5],
    "policy.alpha": [2],
    "policy.target_entropy_per_action": [5],
    "policy.actor_update_freq": [3],
    "policy.n_atom": [8],
    "policy.actor_learning_rate_factor": [0.1],
    "policy.noise_sigma": [0.5],
    "policy.target_noise_sigma": [1],
    "policy.target_noise_clip": [0.01],
    "model.actor_keys": ["[sensor]"],
    "model.critic_keys": ["[secret]"],
    "model.encoder": ["{_target_:tests.released.own_networks.Encoder}"],
    "model.input_prefix": ["{length:1,of:2}"],
    "model.image_channel_list": ["[2]"],
    "model.window_hidden_size": [2],
    "model.encoder_hidden_size_list": ["[9]"],
    "model.critic_encoder_hidden_size_list": ["[9]"],
    "model.actor_head_hidden_size": [5],
    "model.actor_head_layer_num": [0],
    "model.critic_head_hidden_size": [5],
    "model.critic_head_layer_num": [0],
    "model.activation": ["relu", "tanh", "elu", "silu"],
    "model.sigma_type": ["independent", "conditioned"],
    "model.log_sigma_init": [-2],
    "model.rnn_type": ["lstm"],
    "model.rnn_hidden_size": [5],
    "model.unroll_len": [2],
    "learner.epoch_per_collect": [1],
    "learner.batch_size": [8],
    "learner.learning_rate": [0.01],
    "learner.lr_schedule": ["constant", "cosine"],
    "learner.lr_decay_env_steps": [40],
    "learner.min_lr_lambda": [0.5],
    "learner.grad_clip_type": ["none", "clip_value"],
    "learner.grad_clip_value": [50],
    "learner.target_kl": [1e-6],
    "learner.adam_epsilon": [0.1],
    "learner.replay_buffer_size": [40],
    "learner.random_collect_size": [8],
    "learner.replay_ratio": [1],
    "learner.priority_alpha": [1],
    "learner.priority_beta": [1],
    "reward_model.intrinsic_reward_weight": [1],
    "reward_model.hidden_size_list": ["[5]"],
    "reward_model.learning_rate": [0.1],
    "reward_model.batch_size": [2],
    "reward_model.update_per_collect": [1],
    "collector.env_num": [2],
    "collector.n_sample": [24],
    "collector.n_episode": [5],
    "env.norm_obs_epsilon": [1],
    "env.reward_scale": [0.1],
    "env.max_episode_steps": [3],
}
ENV_KEYS = ["env.norm_obs", "env.norm_reward", *(key for key in VALUES if key.startswith("env."))]

# The settings under which a key has a meaning.
GIVEN = {
    "policy.discount_ramp_start": ["policy.discount_ramp_env_steps=1000"],
    "policy.decoupled_clip": ["runner=parallel"],
    "policy.explore_share_end": ["policy.explore_decay_env_steps=1"],
    "model.encoder": ["env.id=tests.support.privileged:FlatPrivileged-v0"],
    "model.norm_images": ["env.id=tests.support.privileged:EveryKind-v0"],
    "model.image_channel_list": ["env.id=tests.support.privileged:EveryKind-v0"],
    "model.window_hidden_size": ["env.id=tests.support.privileged:EveryKind-v0"],
    "learner.priority_alpha": ["learner.priority=true"],
    "learner.priority_beta": ["learner.priority=true"],
    "collector.stagger_episodes": ["collector.n_sample=16", "env.max_episode_steps=5"],
}

REFUSED = {
    "dqn": {"model.critic_keys", "model.sigma_type", "model.log_sigma_init", "env.norm_reward"},
    "sac": {"model.share_encoder", "model.sigma_type", "env.norm_reward"},
    "td3": {"model.share_encoder", "model.sigma_type", "model.log_sigma_init", "env.norm_reward"},
}

# These choose how a result is reached or kept, so another file tests what each one does.
TESTED_IN = {
    "learner.threads": "learners/test_learner.py",
    "learner.bfloat16": "learners/test_learner.py",
    "learner.compile": "learners/test_learner.py",
    "learner.her": "learners/test_hindsight.py",
    "learner.save_replay": "learners/test_replay_files.py",
    "learner.stacked_frames": "learners/test_replay_buffer.py",
}


def bases(policy):
    """Return a small run of each kind that brings keys of its own."""
    algorithm = toy_dqn if policy in OFF_POLICY else toy
    base = [
        *algorithm("Privileged", module="privileged", continuous=policy != "dqn"),
        f"policy={policy}",
        "env.use_info_mask=false",  # which spares each run the search for one
        "learner.learning_rate=0.02",
        "learner.lr_schedule=linear",
        "learner.grad_clip_type=clip_norm",
        "learner.grad_clip_value=0.5",
        "model.actor_head_layer_num=1",
        "model.actor_head_hidden_size=4",
        "model.critic_head_layer_num=1",
        "model.critic_head_hidden_size=4",
    ]
    if policy in OFF_POLICY:
        return [[*base, "learner.replay_buffer_size=500", "learner.bfloat16=false"]]
    episodes = by_episodes(base, 4)
    if policy == "pg":
        return [episodes, [*episodes, "model=recurrent"], [*episodes, "reward_model=rnd"]]
    return [base, episodes, [*base, "model=recurrent"], [*base, "reward_model=rnd"]]


@functools.cache
def settings(*overrides):
    return dotted(to_plain(make_config(*overrides)))


@functools.cache
def keys_of(policy):
    """Return each key, with the first base that has it."""
    keys = {}
    for base in bases(policy):
        for key in settings(*base):
            is_ours = key.startswith(SECTIONS) or key in ENV_KEYS
            if is_ours and not key.endswith(".type"):
                keys.setdefault(key, base)
    return keys


@functools.cache
def gradient_norms(*overrides):
    """Return those of four updates. A weight that nothing reads changes none of them."""
    rows = []
    with Rig(*overrides) as rig:
        ahead = [rig.collector.collect()] if rig.config.runner.collects_ahead else []
        for update in range(4):
            ahead.append(rig.collector.collect())
            rows.append(rig.learner.train(ahead.pop(0), 20 * update))
    return [row.get("grad_norm", 0) for row in rows]


def changes(key, base):
    present = settings(*base)[key]
    values = [not present] if isinstance(present, bool) else VALUES[key]
    others = [f"{key}={value}" for value in values if value != present]
    assert others, key
    return others


@pytest.mark.parametrize("policy", sorted(policy_names()))
def test_every_key_changes_the_gradients_or_is_refused(policy):
    ignored = []
    refused = set()
    for key, base in keys_of(policy).items():
        if key in TESTED_IN:
            continue
        base = [*base, *GIVEN.get(key, [])]
        before = gradient_norms(*base)
        assert any(before), key
        for change in changes(key, base):
            try:
                if gradient_norms(*base, change) == pytest.approx(before, rel=1e-5):
                    ignored.append(change)
            except PacelineError as error:
                assert key.partition(".")[2] in str(error)
                refused.add(key)
    assert ignored == []
    assert refused == REFUSED.get(policy, set())


def test_a_key_that_has_no_effect_would_be_noticed():
    base = bases("ppo")[0]
    assert gradient_norms(*base, "learner.threads=1") == gradient_norms(*base)


def test_the_other_keys_are_tested_elsewhere():
    for key, path in TESTED_IN.items():
        assert f"{key}=" in (ROOT / "tests" / path).read_text()
