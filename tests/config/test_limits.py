"""Configs and overrides past the limits get a short refusal, and those within them pass."""

import os
from pathlib import Path

import pytest

from pipeline.config.compose import compose
from pipeline.config.overrides import as_overrides, parse_overrides
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import ConfigError

FILE = Path("mine/experiment/x.yaml")


def doubling(first, line, count=40):
    """Keys k0, k1 and so on, where `line` makes each from the one before, which it calls @."""
    later = [f"k{i}: &k{i} {line.replace('@', f'k{i - 1}')}" for i in range(1, count)]
    return "\n".join([f"k0: &k0 {first}", *later])


def write(text):
    FILE.parent.mkdir(parents=True)
    FILE.write_text(text)


def refusal(action, *arguments):
    with pytest.raises(ConfigError) as raised:
        action(*arguments)
    assert len(str(raised.value)) < 500
    return str(raised.value)


FILES = {
    "aliases": (doubling("[1]", "[*@, *@]", 25), "100,000 values"),
    "merges": (doubling("{a: 1}", "{<<: [*@, *@]}", 15), "100,000 values"),
    "aliased text": (doubling("x" * 9000, "[*@, *@]", 10), "2,000,000 characters"),
    "itself": ("a: &a {b: *a}", "contains itself"),
    "deep": ("a: " + "{b: " * 5000, "32 deep"),
    "deep by aliases": (doubling("1", "[*@]"), "32 deep"),
    "large": ("# " + "x" * 2_000_000, "2,000,000 bytes"),
    "long number": ("a: 1" + ":1" * 9000, "1,000 digits"),
    "a set": ("a: !!set {b}", "not a YAML file of keys"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit(name):
    text, reason = FILES[name]
    write(text)
    assert reason in refusal(read_yaml, FILE)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_file_that_never_ends():
    os.mkfifo("pipe")
    assert "not a regular file" in refusal(read_yaml, Path("pipe"))


GROUP_FILES = {
    "texts": (doubling("x" * 9000, "'${@}${@}'"), "2,000,000 characters"),
    "lists": (doubling([1] * 600, "['${@}', '${@}']"), "100,000 values"),
    "resolvers": (doubling("''", "'${oc.select:@}${oc.select:@}'"), "2,000 interpolations"),
    "deep": ("a: " + "${" * 500 + "b" + "}" * 500, "32 deep"),
    "includes itself": ("defaults: [x]", "itself"),
}


@pytest.mark.parametrize("name", GROUP_FILES)
def test_a_group_file_that_expands_without_end(name):
    text, reason = GROUP_FILES[name]
    write(text)
    assert reason in refusal(compose, ["experiment=x"], "mine")


def test_overrides_past_a_limit():
    assert "32 deep" in refusal(parse_overrides, ["+a=" + "{b:" * 33 + "1" + "}" * 33])
    assert "32 deep" in refusal(parse_overrides, ["+" + "a." * 33 + "a=1"])
    assert "64,000 characters" in refusal(parse_overrides, ["a=" + "b" * 64_000])
    assert "5,000 items" in refusal(parse_overrides, [f"a={[0] * 5001}"])
    assert "128,000 characters" in refusal(parse_overrides, ["a=" + "b" * 50_000] * 3)
    assert "1,000 overrides" in refusal(parse_overrides, ["a=1"] * 1001)
    endless = {}
    endless["kwargs"] = endless
    assert "contains itself" in refusal(as_overrides, endless)
    assert "5,000 characters of text" in refusal(compose, ["seed=" + "b" * 5000])


def test_generous_real_use_passes():
    tickers = [f"T{number}" for number in range(500)]
    nested = "[" * 25 + "1" + "]" * 25
    write(f"env:\n  kwargs: {{a: &a {tickers}, b: *a, c: '${{.a}}', d: {nested}}}")
    launch = compose(["experiment=x", f"+env.kwargs.smile='{'(' * 99}'"], "mine")
    kwargs = launch.core.env.kwargs
    assert kwargs["a"] == kwargs["b"] == kwargs["c"] == tickers
    assert str(kwargs["d"]) == nested
