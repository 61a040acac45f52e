"""Hydra's config loader for a sweep, in which Hydra composes each job before we do."""

from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import ConfigCompositionException
from omegaconf import DictConfig, OmegaConf

from pipeline.config.compose import known_keys
from pipeline.system.validation import dotted


def sweep_loader() -> "SweepLoader":
    """Return a loader on the search path of the Hydra that is initialised."""
    return SweepLoader(GlobalHydra.instance().config_loader().get_search_path())


class SweepLoader(ConfigLoaderImpl):
    """Accepts overrides of inherited and default keys, which are in none of the chosen files."""

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *args: Any, **keywords: Any
    ) -> DictConfig:
        try:
            return super().load_configuration(config_name, overrides, *args, **keywords)
        except ConfigCompositionException as error:
            if not str(error).startswith("Could not override"):
                raise

        known = self._known_keys(overrides)
        lines = [f"++{line}" if line.partition("=")[0] in known else line for line in overrides]
        config = super().load_configuration(config_name, lines, *args, **keywords)
        as_written = dict(zip(lines, overrides, strict=True))
        task: Any = OmegaConf.to_container(config.hydra.overrides.task, resolve=False)
        config.hydra.overrides.task = [as_written[line] for line in task]
        return config

    def _known_keys(self, overrides: list[str]) -> set[str]:
        parsed = OverridesParser.create(config_loader=self).parse_overrides(overrides)
        fixed = [str(item.input_line) for item in parsed if not item.is_sweep_override()]
        return set(dotted(known_keys(fixed, None)))
