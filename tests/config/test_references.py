"""Values from environment variables reach the env, and nothing else. Literal text stays literal."""

import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

import pipeline
from pipeline.commands.show_config import config_text
from pipeline.config.compose import compose
from pipeline.config.interpolation import stored_form
from pipeline.config.references import escaped, resolved
from pipeline.config.stored import run_settings
from pipeline.errors import ConfigError, PacelineError
from tests.support import keyed
from tests.support.rig import resume, toy, train

SECRET = "tok'en\\-${seed}-7731"
RUN = Path("run")
KEYED = [*toy("Keyed", module="keyed"), "max_env_step=32", "loggers=[]"]
TOKEN = "+env.kwargs.token=${oc.env:TOKEN}"


@pytest.fixture(autouse=True)
def _variables(monkeypatch):
    for name, value in {"TOKEN": SECRET, "PORT": "5432", "STAGE": "live"}.items():
        monkeypatch.setenv(name, value)
    keyed.received.clear()


def files_with(text):
    files = [path for path in Path().rglob("*") if path.is_file()]
    return [str(path) for path in files if text.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("expression", "stored"),
    [
        ("${oc.env:TOKEN}", "${oc.env:TOKEN}"),
        ("db://${user}:${key}@host", "db://ann:${oc.env:TOKEN}@host"),
        ("${oc.decode:${oc.env:PORT}}", "${oc.decode:${oc.env:PORT}}"),
        ("${oc.decode:'[1, ${oc.env:PORT}]'}", "${oc.decode:'[1, ${oc.env:PORT}]'}"),
        ("${oc.env:UNSET,${key}}", "${oc.env:UNSET,${oc.env:TOKEN}}"),
        ("${oc.env:UNSET,null}", "${oc.env:UNSET,null}"),
        ("${oc.select:nothing,${key}}", "${oc.env:TOKEN}"),
        ("${keys.${oc.env:STAGE}}", "${oc.env:TOKEN}"),
        ("${keys}", {"live": "${oc.env:TOKEN}"}),
        ("\\${oc.env:TOKEN}", "\\${oc.env:TOKEN}"),
        ("\\${user}", "${user}"),
    ],
)
def test_a_reference_is_stored_so_that_it_needs_no_other_key(expression, stored):
    others = {"user": "ann", "key": "${oc.env:TOKEN}", "keys": {"live": "${key}"}}
    tree = OmegaConf.create(others | {"value": expression})
    assert stored_form(tree, ["value"]) == {"value": stored}
    assert resolved(stored) == OmegaConf.to_container(tree, resolve=True)["value"]


AWKWARD = st.lists(st.sampled_from([*"\\$'\"{}, a", "${", "${oc.env:TOKEN}"])).map("".join)


@given(AWKWARD, AWKWARD)
def test_any_text_survives_alone_beside_a_reference_and_as_its_default(before, after):
    values = {"before": escaped(before), "after": escaped(after)}
    values["joined"] = "${before}${oc.env:PORT}${after}"
    values["default"] = "${oc.env:UNSET,${joined}}"
    joined = f"{before}5432{after}"
    stored = stored_form(OmegaConf.create(values), list(values))
    assert list(resolved(stored).values()) == [before, after, joined, joined]


def test_a_secret_is_never_stored_and_is_read_again_only_where_it_is_needed(monkeypatch):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/x.yaml").write_text("env: {kwargs: {url: 'db/${env.kwargs.token}'}}")
    words = [*KEYED, TOKEN, "experiment=x", "loggers=[{_target_:tests.support.keyed.ConfigWriter}]"]
    assert "url: db/${oc.env:TOKEN}" in config_text(words, Path("mine"))
    assert b"7731" not in pickle.dumps(compose(words, "mine"))
    pipeline.train([*words, "hydra.run.dir=run"], "mine")
    assert keyed.received[-1] == {"token": SECRET, "url": f"db/{SECRET}"}
    assert "${oc.env:TOKEN}" in (RUN / "sent.txt").read_text()

    monkeypatch.setenv("TOKEN", "rotated-7731")
    assert resume(RUN, "max_env_step=64", TOKEN)["env_steps"] == 64
    pipeline.evaluate(RUN, n_episode=1)
    assert keyed.received[-1] == {"token": "rotated-7731", "url": "db/rotated-7731"}
    pipeline.train(["init_from=run", "max_env_step=32", "+env.kwargs.copy=${env.kwargs.url}"])
    assert keyed.received[-1]["copy"] == "db/rotated-7731"
    assert files_with("7731") == []

    monkeypatch.delenv("TOKEN")
    assert pipeline.load_agent(RUN).act([0, 0, 0, 0]) in (0, 1)
    for needs_it in (resume, pipeline.evaluate):
        with pytest.raises(ConfigError, match=r"^env\.kwargs\.\w+ needs the .* variable TOKEN"):
            needs_it(RUN)


def test_errors_do_not_quote_a_secret():
    with pytest.raises(PacelineError, match=r"refused .*\$\{oc\.env:TOKEN\}") as raised:
        train(RUN, *KEYED, TOKEN, "+env.kwargs.fail=true", "collector.stagger_episodes=false")
    assert "7731" not in str(raised.value)
    assert files_with("7731") == []
    with pytest.raises(ConfigError, match=r"seed must be a whole number, not .\$\{oc\.env:TOKEN\}"):
        train(RUN, *KEYED, "seed=${oc.env:TOKEN}")


def test_a_setting_from_a_variable_cannot_change_unseen(monkeypatch):
    train(RUN, *KEYED, "seed='${oc.decode:${oc.env:PORT}}'")
    monkeypatch.setenv("PORT", "1")
    with pytest.raises(ConfigError, match="'seed' comes from an environment variable"):
        resume(RUN)
    train(Path("other"), *KEYED, "seed='${oc.decode:${oc.env:PORT}}'")
    assert run_settings(RUN)["seed"] != run_settings(Path("other"))["seed"]
    monkeypatch.delenv("PORT")
    assert pipeline.evaluate(RUN, n_episode=1)["mean_return"] > 5


def test_a_run_that_stored_the_value_goes_on_with_the_reference(monkeypatch):
    monkeypatch.setenv("TOKEN", "old-7731")
    train(RUN, *KEYED, "+env.kwargs.token=old-7731")
    resume(RUN, "max_env_step=64", TOKEN)
    assert keyed.received[-1] == {"token": "old-7731"}
    assert not {"run/config.yaml", "run/launch.yaml"} & set(files_with("7731"))


def test_text_from_python_arrives_whole():
    texts = {"a": "pa${seed}ss", "b": "${oops", "c": "${oc.env:TOKEN}", "d": ["\\${x}\\"]}
    settings = {"env.id": "tests.support.keyed:Keyed-v0", "env.kwargs": texts, "loggers": []}
    settings |= {"env_manager": "base", "collector.n_sample": 32, "evaluator": "none"}
    pipeline.train(settings | {"max_env_step": 32, "hydra.run.dir": "r${un}"})
    assert keyed.received[-1] == texts
    keyed.received.clear()
    pipeline.train({"resume": "r${un}", "max_env_step": 64, "env.kwargs": texts})
    assert keyed.received[-1] == texts
    pipeline.evaluate("r${un}", n_episode=1, env={"kwargs": {"e": "${seed}"}})
    assert keyed.received[-1] == texts | {"e": "${seed}"}
