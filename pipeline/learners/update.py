"""One step of learning, as a function of tensors: loss, gradient, clip, step and target update."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pipeline.config.schema import LearnerConfig
from pipeline.errors import ConfigError
from pipeline.learners.optimiser import FlatAdam, Gradient, ParameterState, clip_gradient
from pipeline.policies.groups import ParameterGroup, TargetNetwork
from pipeline.policies.policy import Policy
from pipeline.rl.data import Batch, Stats


class Due(NamedTuple):
    """What moves in one step."""

    groups: tuple[str, ...]
    targets: tuple[int, ...]
    move_as_one: tuple[bool, ...] = ()  # each optimiser's flag, on which a compiled step depends


class Update:
    """A call reads and writes only tensors. Counting steps and schedules are the caller's job.

    Every group's loss sees the weights as they were before the step.
    """

    def __init__(self, config: LearnerConfig, policy: Policy) -> None:
        self._config = config
        self._process_group = policy.process_group
        groups = policy.parameter_groups()
        self.optimisers = {
            name: FlatAdam(parameters, config.epsilon)
            for name, parameters in _named_parameters(policy, groups).items()
        }
        self.groups = {name: groups[name] for name in self.optimisers}
        self.targets = [item for item in policy.modules() if isinstance(item, TargetNetwork)]

    def due(self, step: int) -> Due:
        """Say what moves in the step with this number. The first is 1."""
        groups = [name for name, group in self.groups.items() if step % group.every == 0]
        targets = [index for index, target in enumerate(self.targets) if step % target.every == 0]
        move_as_one = [optimiser.moves_as_one for optimiser in self.optimisers.values()]
        return Due(tuple(groups), tuple(targets), tuple(move_as_one))

    def __call__(self, batch: Batch, learning_rate: Tensor, due: Due) -> Stats:
        gradients, stats = self._gradients(batch, due)
        gate = self._gate(stats)
        norms = []
        for name, gradient in gradients.items():
            group = self.groups[name]
            limit = group.grad_clip_value or self._config.grad_clip_value
            norms.append(clip_gradient(gradient.values, self._clip_type(group), limit))
            self.optimisers[name].step(gradient, learning_rate * group.learning_rate_factor, gate)
        for index in due.targets:
            self.targets[index].follow(gate)
        if norms:
            stats["grad_norm"] = torch.linalg.vector_norm(torch.stack(norms))
        return stats

    def state_dict(self) -> dict[str, ParameterState]:
        """Return the optimisers' state by parameter name, so that groups and order may change."""
        states = [optimiser.state_dict() for optimiser in self.optimisers.values()]
        return {name: own for state in states for name, own in state.items()}

    def load_state_dict(self, state: Mapping[str, ParameterState]) -> None:
        for optimiser in self.optimisers.values():
            optimiser.load_state_dict(state)

    def _gradients(self, batch: Batch, due: Due) -> tuple[dict[str, Gradient], Stats]:
        """Return the gradient of each group that has a loss, and the scalars of those losses."""
        gradients: dict[str, Gradient] = {}
        stats: Stats = {}
        for name in due.groups:
            result = self.groups[name].loss(batch)
            if result is None:
                continue
            loss, own_stats = result
            # A later group's loss may reuse a part of this one's graph.
            gradient = self.optimisers[name].gradient(loss, keep_graph=name != due.groups[-1])
            own_stats = {
                key: torch.as_tensor(value).detach().to(gradient.values)
                for key, value in own_stats.items()
            }
            if self._process_group.size > 1:
                gradient, own_stats = self._mean_over_ranks(gradient, own_stats, len(batch.action))
            gradients[name] = gradient
            stats |= own_stats
        return gradients, stats

    def _mean_over_ranks(
        self, gradient: Gradient, stats: Stats, rows: int
    ) -> tuple[Gradient, Stats]:
        """Weight each rank by its number of rows. All of it travels in one exchange."""
        values = gradient.values
        scalars = torch.stack([*stats.values(), values.new_ones(())])
        pieces = [values, values.new_tensor(gradient.reached), scalars]
        total = self._process_group.sum(torch.cat(pieces) * rows)
        values, reached, scalars = (total / total[-1]).split([len(piece) for piece in pieces])
        mean_stats = dict(zip(stats, scalars[:-1], strict=True))
        return Gradient(values, (reached > 0).tolist()), mean_stats

    def _gate(self, stats: Stats) -> Tensor | float:
        """Return 0 if the policy has already moved past `learner.target_kl`, and otherwise 1."""
        limit = self._config.kl_limit
        if limit is None or "approx_kl" not in stats:
            return 1.0
        return torch.where(stats["approx_kl"] > limit, 0.0, 1.0)

    def _clip_type(self, group: ParameterGroup) -> str | None:
        """A group with a limit of its own is clipped by norm, if the learner does not clip."""
        kind = self._config.grad_clip_type
        if group.grad_clip_value is not None and kind in (None, "none"):
            return "clip_norm"
        return kind


def _named_parameters(
    policy: Policy, groups: Mapping[str, ParameterGroup]
) -> dict[str, dict[str, nn.Parameter]]:
    """Return each group's trained parameters by name. Each must be in exactly one group."""
    policy_name = type(policy).__name__
    names = {parameter: name for name, parameter in policy.named_parameters()}
    owners: dict[str, str] = {}
    by_group: dict[str, dict[str, nn.Parameter]] = {}
    for group_name, group in groups.items():
        for parameter in group.parameters:
            if not parameter.requires_grad:
                continue
            if parameter not in names:
                raise ConfigError(
                    f"The group '{group_name}' has a parameter that {policy_name} does not hold, "
                    "so no checkpoint would keep it. Make its network an attribute of the policy."
                )
            name = names[parameter]
            if owners.setdefault(name, group_name) != group_name:
                raise ConfigError(
                    f"{policy_name} puts {name} in two groups, '{owners[name]}' and "
                    f"'{group_name}'. Give it to one, or set model.share_encoder=false."
                )
            by_group.setdefault(group_name, {})[name] = parameter
    for parameter, name in names.items():
        if parameter.requires_grad and name not in owners:
            raise ConfigError(
                f"{name} is in none of the parameter_groups() of {policy_name}, so it would never "
                "be trained. Add it to one, or freeze it with requires_grad_(False)."
            )
    _require_loss_in_use(policy, groups)
    return by_group


def _require_loss_in_use(policy: Policy, groups: Mapping[str, ParameterGroup]) -> None:
    """Refuse a `loss` that overrides nothing in use, as in a subclass of SAC."""
    if any(group.loss == policy.loss for group in groups.values()):
        return
    for parent in type(policy).__mro__:
        if "parameter_groups" in vars(parent):  # its author knew of any `loss` from here up
            return
        if "loss" in vars(parent):
            losses = [getattr(group.loss, "__name__", name) for name, group in groups.items()]
            raise ConfigError(
                f"No parameter group uses {parent.__name__}.loss. Override "
                f"{' or '.join(losses)} in its place."
            )
