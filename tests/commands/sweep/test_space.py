import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from pipeline.commands.sweep.space import distribution
from pipeline.errors import ConfigError


def parsed(values):
    return OverridesParser.create().parse_override(f"key={values}")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("interval(0,1)", FloatDistribution(0.0, 1.0)),
        ("tag(log,interval(1e-4,1e-2))", FloatDistribution(1e-4, 1e-2, log=True)),
        ("int(interval(1,8))", IntDistribution(1, 8)),
        ("tag(log,int(interval(1,8)))", IntDistribution(1, 8, log=True)),
        ("range(2,8,2)", IntDistribution(2, 8, step=2)),
        ("range(0,1,0.25)", FloatDistribution(0.0, 1.0, step=0.25)),
        ("choice(relu,3,true)", CategoricalDistribution(["relu", 3, True])),
        ("[4,4],null", CategoricalDistribution(["[4,4]", "null"])),
    ],
)
def test_hydra_s_syntax_gives_optuna_s_distribution(values, expected):
    assert distribution(parsed(values)) == expected


def test_an_interval_that_optuna_refuses_is_named():
    with pytest.raises(ConfigError, match="cannot search 'key=tag"):
        distribution(parsed("tag(log,interval(0,1))"))
