"""The model at one step of the run, with all else that its score depends on."""

from dataclasses import dataclass, field
from typing import Any, Self

from torch import Tensor

from pipeline.evaluators.acting import Evidence


@dataclass(frozen=True)
class Snapshot:
    weights: dict[str, Tensor]
    env_step: int = 0
    update: int = 0
    wall_seconds: float = 0.0
    to_beat: float | None = None  # the best score when it was taken; None asks for every episode
    evidence: Evidence = field(default_factory=Evidence)
    best: dict[str, Any] | None = None  # in self-play, the best snapshot when it was taken

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"evidence": self.evidence._asdict()}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        fields = dict(plain)
        fields["evidence"] = Evidence(**plain["evidence"])
        return cls(**fields)
