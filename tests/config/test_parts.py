from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import yaml

from pipeline.config import schema
from pipeline.config.parts import CONF_DIR, PARTS, part_class
from pipeline.errors import ConfigError
from pipeline.system.validation import from_plain


@pytest.mark.parametrize("section", PARTS)
def test_every_option_has_its_classes_and_every_entry_its_option(section):
    files = [yaml.safe_load(path.read_text()) for path in (CONF_DIR / section).iterdir()]
    kinds = {values.get(section, values)["type"] for values in files}
    assert kinds == PARTS[section].keys()
    for kind, (config_class, _) in PARTS[section].items():
        assert isinstance(getattr(schema, config_class), type)
        assert isinstance(part_class(section, SimpleNamespace(type=kind)), type)


@dataclass(frozen=True)
class Own:
    steps: int
    target: float | str
    sizes: tuple[int, ...] = ()


def test_a_users_config_may_have_plain_types_and_unions():
    assert from_plain(Own, {"steps": 1e6, "target": "auto", "sizes": [1]}) == Own(
        10**6, "auto", (1,)
    )
    assert from_plain(Own, {"steps": 1, "target": 2}).target == 2
    with pytest.raises(ConfigError, match=r"policy\.sizes\[1\] must be a whole number, not 0\.5"):
        from_plain(Own, {"steps": 1, "target": 2, "sizes": [1, 0.5]}, "policy.")
