"""`loggers=[tensorboard]`: the rows as TensorBoard events."""

import time

from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.artifacts.writers.writer import RunInfo
from pipeline.system.files import writing

_SUFFIX = ".paceline"


class TensorBoardWriter:
    def start(self, run: RunInfo) -> None:
        """Writes the events afresh: the old file may have rows from after the checkpoint."""
        from torch.utils.tensorboard import SummaryWriter  # once the config has passed: it is slow

        self._dir = run.dir
        rows = list(read_metrics(run.dir))
        with writing(run.dir):
            for old in run.dir.glob(f"events.out.tfevents.*{_SUFFIX}"):
                old.unlink()
            self._events = SummaryWriter(run.dir, flush_secs=5, filename_suffix=_SUFFIX)
        # TensorBoard's clock then shows the run's own time, without the pauses.
        self._origin = time.time() - max((row["wall_seconds"] for row in rows), default=0)
        for row in rows:
            self.write(row)

    def write(self, row: dict[str, float]) -> None:
        step = row.pop("env_step")
        when = self._origin + row.pop("wall_seconds")
        with writing(self._dir):
            for key, value in row.items():
                self._events.add_scalar(key, value, step, when)

    def close(self) -> None:
        self._events.close()
