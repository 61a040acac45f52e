from pathlib import Path

import pytest

from pipeline.commands.import_ding.reader import read_ding_file
from pipeline.commands.import_ding.values import Layer, Unknown
from pipeline.errors import ConfigError

PROLOGUE = """
import copy, math, os
import torch.nn as nn
from ding.utils import deep_merge_dicts
from easydict import EasyDict
main_config, create_config = {}, {}
"""


def read(source, encoding="utf-8"):
    Path("config.py").write_bytes((PROLOGUE + source).encode(encoding))
    return read_ding_file(Path("config.py"))


@pytest.mark.parametrize(
    "source",
    [
        "n = 8\nx = [int(3.2e3) // n, -n**2, 7 % 4, max(n, 2) * 1e-2, math.ceil(n / 3)]",
        "x = (float('inf'), math.pi, None, True)",
        "x = [64] * 2 + [32]\ny = x\ny += [1]",
        "s = 3\nx = f'run_{s:02d}_{0.5}' + '_{}'.format(s) + '_%d' % s",
        "n = 4\nif n > 2 and 'a' in 'cat':\n    x = 1 if not n else 2\nelse:\n    x = 3",
        "a = dict(b=dict(c=1))\nx = EasyDict(a)\nx.b.c += 1\nx['d'] = a['b']['c']",
        "a = EasyDict(b=dict(c=1))\nx = copy.deepcopy(a)\na.b.c = 5\nx.b.update(d=a.b.c)",
        "x = EasyDict(a=[dict(b=1)])\nx.a[0].b = 2",
        "a = EasyDict(b=1)\nx = a\na.c = {**a, 'd': (1, *range(2))}",
    ],
)
def test_values_are_those_that_python_would_give(source):
    names = {}
    exec(f"import copy, math\nfrom easydict import EasyDict\n{source}", names)
    assert read(f"{source}\nmain_config['x'] = x").main_config == {"x": names["x"]}


def test_layers_and_merges_are_understood():
    source = "main_config = deep_merge_dicts(dict(a=dict(b=1, c=2)), dict(a=dict(c=nn.Tanh())))"
    assert read(source).main_config == {"a": {"b": 1, "c": Layer("Tanh")}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    assert read("main_config['a'] = 'é'\r\n", encoding).main_config == {"a": "é"}


def test_nothing_is_run():
    found = read("os.system('touch ran')\nmain_config['a'] = open('ran', 'w')")
    assert found.main_config == {"a": Unknown(8, "open('ran', 'w')")}
    assert not Path("ran").exists()


def test_the_main_block_gives_its_seed_and_budget_and_owns_up_to_the_rest():
    found = read(
        "if __name__ == '__main__':\n"
        "    from ding.entry import serial_pipeline_onpolicy\n"
        "    main_config['a'] = 1\n"
        "    serial_pipeline_onpolicy([main_config, create_config], 3, max_env_step=int(1e5))"
    )
    assert found == ({}, {}, {"seed": 3, "max_env_step": 100_000}, [9])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("for key in 'ab':\n    main_config[key] = 1", r"follow `for key in 'ab':` \(line 7\)"),
        ("tweak(main_config)", r"follow `tweak\(main_config\)`"),
        ("def tweak():\n    main_config['a'] = 1\ntweak()", r"follow `tweak\(\)`"),
        ("if os.environ.get('BIG'):\n    main_config['a'] = 1", "only running it"),
        ("from other import main_config", "could tell main_config"),
        ("main_config = 3", "no dict named main_config"),
        ("x = (1,", "line 7: this is not valid Python"),
        ("x = 1 / 0", "ZeroDivisionError"),
        ("#" * 300_000, "too large"),
        ("x = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("x = " + "-" * 100_000 + "1", "nested too deeply"),
        ("x = " + "1+" * 50_000 + "1", "nested too deeply"),
        ("x = 9 ** 9 ** 9", "too large"),
        ("x = 'a' * 10**12", "too large"),
        ("x = 'ab'\n" + "x = x + x\n" * 60, "too large"),
        ("x = {}\n" + "x = dict(a=x, b=x)\n" * 60 + "x = EasyDict(x)", "too large"),
        ("x = EasyDict()\n" + "x = EasyDict(a=[x, x])\n" * 60, "too large"),
        ("main_config = EasyDict(items=1)", "could tell main_config"),
        ("x = {}\nx['x'] = x\nx = copy.deepcopy(x)", "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_followed_is_refused(source, message):
    with pytest.raises(ConfigError, match=message):
        read(source)
