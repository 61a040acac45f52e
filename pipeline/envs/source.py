"""From the `env` config to real Gymnasium envs, with plain words for what goes wrong."""

import contextlib
import copy
import pickle
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs import registration

from pipeline.config.schema import EnvConfig
from pipeline.envs.adapters import NAMESPACES, adapter_for
from pipeline.envs.arguments import own_copy, with_own_arguments
from pipeline.envs.from_python import MakeEnv, factory_spec
from pipeline.envs.settings.snapshot import ModuleSettings
from pipeline.errors import ConfigError, EnvCrashError, EnvError, PacelineError, suggest
from pipeline.spaces.layout import Layout
from pipeline.system.imports import bind_target, import_object

OLD_STYLE = (
    "The env follows the old Gym interface. Make it a gymnasium.Env whose "
    "reset(self, *, seed=None, options=None) returns (observation, info), and whose step returns "
    "five values: (observation, reward, terminated, truncated, info). Or wrap it in "
    "shimmy.GymV21CompatibilityV0."
)
_OLD_STYLE_SIGNS = re.compile(
    r"values to unpack \(expected 5, got 4\)"
    r"|reset\(\) got an unexpected keyword argument '(seed|options)'"
    r"|must inherit from the gymnasium.Env|inherits from `gym.Env`"
)
_OUR_FOLDER = str(Path(__file__).parent)


@dataclass(frozen=True)
class EnvSource:
    """All that a process needs to make the env, without its registration or its config."""

    spec: registration.EnvSpec
    kwargs: dict[str, Any]
    config: EnvConfig
    wrappers: tuple[Callable[[gym.Env], gym.Env], ...] = ()
    # Pickled specs of the other envs that this one may make, for a worker that lacks them.
    registered: tuple[bytes, ...] = field(default=(), compare=False, repr=False)
    # What the program has changed in the env's modules, which a worker imports afresh.
    settings: ModuleSettings = field(default_factory=ModuleSettings, compare=False, repr=False)

    @classmethod
    def from_config(
        cls, config: EnvConfig, evaluation: bool = False, make_env: MakeEnv | None = None
    ) -> "EnvSource":
        make_env = make_env and with_own_arguments(make_env)
        spec = factory_spec(config.id, make_env) if config.is_from_python else find_spec(config.id)
        spec = replace(spec, max_episode_steps=config.max_episode_steps or spec.max_episode_steps)
        wrappers = tuple(
            with_own_arguments(bind_target(node, f"env.{key}[{i}]"))
            for key in (["wrappers"] if evaluation else ["wrappers", "train_wrappers"])
            for i, node in enumerate(getattr(config, key))
        )
        data = {} if config.data is None else {"data": config.data}
        kwargs = data | config.kwargs | (config.eval_kwargs if evaluation else {})
        registered = () if _is_stock(spec) and not wrappers else tuple(_pickled_specs())
        module = sys.modules.get(str(spec.entry_point).partition(":")[0])
        makers = (module, make_env, spec.entry_point, spec.vector_entry_point, *wrappers)
        return cls(spec, kwargs, config, wrappers, registered, ModuleSettings(makers))

    @property
    def all_kwargs(self) -> dict[str, Any]:
        return self.spec.kwargs | self.kwargs

    @property
    def entry_point(self) -> str:
        """As `module:name`, however it was registered."""
        creator: Any = self.spec.entry_point
        return (
            f"{creator.__module__}:{creator.__name__}"
            if hasattr(creator, "__name__")
            else str(creator)
        )

    @property
    def is_wrapped(self) -> bool:
        return bool(self.wrappers or self.spec.additional_wrappers)

    def for_layout(self, layout: Layout) -> "EnvSource":
        """Return the source of envs that give this layout, which their trial has found."""
        return self

    def make(self) -> gym.Env:
        if self.spec.entry_point is None:
            raise ConfigError(
                f"{self.spec.id} has only a vector entry point: use env_manager=vector."
            )
        with self.constructing():
            try:
                return self._make()
            except gym.error.UnregisteredEnv:
                for pickled in self.registered:
                    with contextlib.suppress(Exception):  # this env may not need that one
                        spec = pickle.loads(pickled)
                        gym.registry.setdefault(spec.id, spec)
            return self._make()

    def _make(self) -> gym.Env:
        env = gym.make(self._own_spec(), disable_env_checker=True, **own_copy(self.kwargs))
        for wrapper in (adapter_for(self.spec).wrap, *self.wrappers):
            env = wrapper(env)
        return env

    def make_vector(self, count: int) -> gym.vector.VectorEnv:
        with self.constructing():
            kwargs = own_copy(self.kwargs)
            env = gym.make_vec(self._own_spec(), count, "vector_entry_point", **kwargs)
            return adapter_for(self.spec).wrap_vector(env)

    def _own_spec(self) -> registration.EnvSpec:
        """For one env. Gymnasium copies its `kwargs`, but not a partial's or a wrapper's."""
        spec = copy.copy(self.spec)
        spec.additional_wrappers = own_copy(spec.additional_wrappers)
        for name in ("entry_point", "vector_entry_point"):
            if callable(creator := getattr(spec, name)):
                setattr(spec, name, with_own_arguments(creator))
        return spec

    @contextlib.contextmanager
    def constructing(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(), adapter_for(self.spec).constructing():
                warnings.filterwarnings("ignore", module=r"gymnasium\.|importlib|pygame")
                yield
        except gym.error.DependencyNotInstalled as error:
            raise ConfigError(f"{self.spec.id} needs a package that is missing: {error}") from None
        except TypeError as error:
            unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))
            if unknown and unknown[1] == "max_episode_steps":
                raise ConfigError(
                    f"The vector env of {self.spec.id} takes no time limit, so it cannot honour "
                    "env.max_episode_steps. Use env_manager=subprocess."
                ) from None
            if unknown and unknown[1] in self.kwargs:
                key = "env.data" if unknown[1] == "data" else f"env.kwargs.{unknown[1]}"
                raise ConfigError(f"{key}: {self.spec.id} has no option '{unknown[1]}'.") from None
            raise


def find_spec(env_id: str) -> registration.EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        with attributed_to(f"The module {module}", "import"):
            import_object(module, "env.id")
    if register := NAMESPACES.get(name.rpartition("/")[0]):
        register()
    if name not in gym.registry:
        versions = [spec for spec in gym.registry.values() if spec.id.rpartition("-v")[0] == name]
        if not versions:
            advice = suggest(name, gym.registry)
            advice = advice if advice.startswith("Did") else "For your own, write module:Id-v0."
            if "." in name:
                advice = "For a PettingZoo module, use env=pettingzoo."
            raise ConfigError(f"env.id: no env is registered as '{name}'. {advice}")
        name = max(versions, key=lambda spec: spec.version or 0).id
    spec = gym.registry[name]
    return _portable(adapter_for(spec).adapt_spec(spec))


def _portable(spec: registration.EnvSpec) -> registration.EnvSpec:
    """A worker has another `__main__`, so it needs the object and not its name."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        return replace(spec, entry_point=import_object(spec.entry_point, "env.id"))
    return spec


def _is_stock(spec: registration.EnvSpec) -> bool:
    return isinstance(spec.entry_point, str) and spec.entry_point.startswith("gymnasium.")


def _pickled_specs() -> Iterator[bytes]:
    for spec in list(gym.registry.values()):
        if not _is_stock(spec):
            with contextlib.suppress(Exception):  # then a worker cannot have it, and will say so
                yield cloudpickle.dumps(_portable(spec))


def layers(env: Any) -> Iterator[Any]:
    """A single or vector env's wrappers, from the outside in, and then the env itself."""
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield env
        env = env.env
    yield env


def call_method(get_attribute: Callable[[str], Any], name: str, args: tuple) -> Any:
    """As in Gymnasium's vector envs, an attribute that is no method gives its value."""
    try:
        found = get_attribute(name)
    except AttributeError:
        raise EnvError(f"it has no method or attribute '{name}' for call_envs.") from None
    # Copies, as a worker would get: the env may keep and change them.
    return found(*copy.deepcopy(args)) if callable(found) or args else found


@contextlib.contextmanager
def attributed_to(who: str, action: str) -> Iterator[None]:
    """Turn an exception from the user's code into one that says whose it is."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise failure(who, action, error) from None


def failure(who: str, action: str, error: BaseException) -> PacelineError:
    if isinstance(error, EnvError):
        return type(error)(f"{who}, in {action}: {error}")
    if isinstance(error, PacelineError):
        return error
    report = traceback.TracebackException.from_exception(error)
    from_caller = report.stack[-1].filename.startswith(
        (_OUR_FOLDER, str(Path(gym.__file__).parent))
    )
    if from_caller and _OLD_STYLE_SIGNS.search(str(error)):
        return EnvError(OLD_STYLE)
    ours = (_OUR_FOLDER, contextlib.__file__)
    if theirs := [frame for frame in report.stack if not frame.filename.startswith(ours)]:
        report.stack = traceback.StackSummary.from_list(theirs)
    return EnvCrashError(f"{who} raised in {action}:\n{''.join(report.format()).rstrip()}")
