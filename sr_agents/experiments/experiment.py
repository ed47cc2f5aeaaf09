"""What an experiment is, and the runs that it stands for."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from sr_agents.agent import AGENTS, Agent
from sr_agents.engine.parameters import settable
from sr_agents.experiments.measures import Subject
from sr_agents.experiments.phases import Phase, Train
from sr_envs import MDP, WORLDS, make_mdp
from sr_envs.checks import one_of, whole
from sr_envs.registration import ENV_OPTIONS

DEEP = ("DQN", "PPO", "A2C", "DeepSF")
MAX_RUNS = 10_000_000


@dataclass(frozen=True)
class Condition:
    """A world, with any options of `gym.make`, and the phases played in it.

    Without a world it takes the experiment's, and follows the shared phases.
    """

    world: Any = None
    phases: Sequence[Phase] = ()
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Experiment:
    """A world and its phases, for agents × conditions × parameters × seeds.

    Parameters
    ----------
    world : id, path or MDP
    phases : list of Phase
    agents : list, or dict by label
        Each is a class, a name such as "SRAgent" or "DQN", or a `(kind, parameters)` pair.
    conditions : dict, optional
        By name, the phases that follow the shared ones, or a `Condition` with a world of its own.
    parameters : dict
        Given to every agent that takes them. A list of values is swept.
    seeds : int or list of int
        Every agent gets the same ones.
    options : dict
        For `gym.make`.
    """

    world: Any = None
    phases: Sequence[Phase] = ()
    agents: Any = ("SRAgent",)
    _: KW_ONLY
    conditions: Mapping[str, Sequence[Phase] | Condition] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    seeds: int | Sequence[int] = 20
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        kinds = {
            "phases": Sequence,
            "conditions": Mapping,
            "parameters": Mapping,
            "options": Mapping,
        }
        for name, kind in kinds.items():
            if not isinstance(getattr(self, name), kind):
                raise ValueError(f"{name} must be a {'list' if kind is Sequence else 'dict'}")
        vars(self)["parameters"] = {name: _plain(value) for name, value in self.parameters.items()}
        vars(self)["seeds"] = _plain(self.seeds)

    @property
    def swept(self) -> list[str]:
        """The names of the parameters that take several values."""
        return [name for name, value in self.parameters.items() if isinstance(value, list)]

    def seed_list(self) -> list[int]:
        """Return the seeds."""
        many = isinstance(self.seeds, list | tuple | range)
        seeds = self.seeds if many else range(whole(self.seeds, "seeds", 1, MAX_RUNS))
        listed = [whole(seed, "a seed") for seed in seeds]  # type: ignore[union-attr]
        if not listed or len(set(listed)) < len(listed):
            raise ValueError("seeds must be a count, or a list with no seed twice")
        return listed

    def cells(self) -> list[Cell]:
        """Return each agent, condition and setting, having checked that all of them can run."""
        agents = read_agents(self.agents)
        taken = sorted(set().union(*(parameter_names(*entry) for entry in agents.values())))
        for name, value in self.parameters.items():
            one_of(name, taken, "parameter")
            if name in self.swept and len(set(map(repr, value))) < max(len(value), 1):
                raise ValueError(f"the list of values for {name} is empty, or has one twice")
        protocols = {
            str(name): Protocol.of(self._condition(given))
            for name, given in (self.conditions or {"main": ()}).items()
        }
        cells = []
        for (label, (kind, own)), (name, protocol) in itertools.product(
            agents.items(), protocols.items()
        ):
            for shared in settings_of(kind, own, self.parameters):
                cell = Cell(
                    label,
                    name,
                    {k: shared.get(k) for k in self.swept},
                    kind,
                    shared | own,
                    protocol,
                )
                try:
                    cell.check()
                except ValueError as error:
                    raise ValueError(f"{label}, in condition {name!r}: {error}") from None
                cells.append(cell)
        return cells

    def _condition(self, given: Sequence[Phase] | Condition) -> Condition:
        if isinstance(given, Condition) and given.world is not None:
            return given
        if isinstance(given, Condition):
            options = {**self.options, **given.options}
            return Condition(self.world, [*self.phases, *given.phases], options)
        if not isinstance(given, Sequence):
            raise ValueError(f"a condition is a list of phases or a Condition, not {given!r}")
        return Condition(self.world, [*self.phases, *given], self.options)


class Protocol(NamedTuple):
    """A condition with its world built and its phases named."""

    mdp: MDP
    settings: dict[str, Any]
    phases: list[tuple[str, Phase]]

    @classmethod
    def of(cls, condition: Condition) -> Protocol:
        """Build a condition's world, and name its phases "probe", "probe 2" and so on."""
        world, options = condition.world, dict(condition.options)
        settings = {k: options.pop(k) for k in {"max_episode_steps", *ENV_OPTIONS} & {*options}}
        if isinstance(world, gym.Env):
            raise ValueError("each run makes its own environment: give an id, or env.unwrapped.mdp")
        if world is None or (isinstance(world, MDP) and options):
            raise ValueError("an experiment needs a world: an id or a file with options, or an MDP")
        if world in WORLDS:
            settings = WORLDS[world].defaults | settings
        if world in gym.registry:
            settings.setdefault("max_episode_steps", gym.spec(world).max_episode_steps)
        if settings.get("max_episode_steps") is not None:
            settings["max_episode_steps"] = whole(
                settings["max_episode_steps"], "max_episode_steps", -1
            )
        mdp = world if isinstance(world, MDP) else make_mdp(world, **options)
        named, seen = [], Counter[str]()
        for phase in condition.phases:
            if not isinstance(phase, Phase):
                raise ValueError(f"{phase!r} is no phase: use Train, Watch, Change, Rest or Probe")
            name = str(phase.name or type(phase).__name__.lower())
            seen[name] += bool(phase.measures)
            named.append((name if seen[name] < 2 else f"{name} {seen[name]}", phase))
        if not seen.total():
            raise ValueError("the experiment measures nothing: add a Probe")
        return cls(mdp, settings, named)

    def make_env(self, **settings: Any) -> Any:
        """Make the world's environment."""
        return gym.make("sr_envs:SRMDP-v0", mdp=self.mdp, **self.settings | settings)


class Cell(NamedTuple):
    """All of a run but its seed."""

    agent: str
    condition: str
    swept: dict[str, Any]
    kind: Any
    parameters: dict[str, Any]
    protocol: Protocol

    def make_agent(self, seed: int) -> Any:
        """Make the agent in a new environment."""
        if self.kind not in DEEP:
            return self.kind(self.protocol.make_env(), seed=seed, **self.parameters)
        from sr_agents.sb3.player import Player

        trains = [phase.steps for _, phase in self.protocol.phases if isinstance(phase, Train)]
        return Player(
            self.kind, self.protocol.make_env, seed, next(iter(trains), 0) or 0, **self.parameters
        )

    def check(self) -> None:
        """Raise `ValueError` if the agent cannot be made, or cannot do a phase."""
        agent, mdp = self.make_agent(0), self.protocol.mdp
        for name, phase in self.protocol.phases:
            try:
                mdp = phase.check(mdp, agent)
            except ValueError as error:
                raise ValueError(f"phase {name!r}: {error}") from None


def play(cell: Cell, seed: int) -> list[tuple[Any, ...]]:
    """Play one run, and return its rows."""
    agent, phases = cell.make_agent(seed), cell.protocol.phases
    subject = Subject(agent, agent.env, seed, any("revaluation" in p.measures for _, p in phases))
    for name, phase in phases:
        phase.play(subject, name)
    return subject.rows


def _plain(value: Any) -> Any:
    """A vector, as `np.linspace` gives, is a list of values."""
    return value.tolist() if isinstance(value, np.ndarray) and value.ndim == 1 else value


def read_agents(given: Any) -> dict[str, tuple[Any, dict[str, Any]]]:
    """Return each agent's class, or deep algorithm's name, and its own parameters, by label."""
    if not isinstance(given, Mapping | list | tuple) or not given:
        raise ValueError("agents must be a list of agents, or a dict of them by label")
    agents = {}
    for label, entry in given.items() if isinstance(given, Mapping) else ((None, e) for e in given):
        kind, own = entry if isinstance(entry, list | tuple) and len(entry) == 2 else (entry, {})
        if not (isinstance(kind, type) and issubclass(kind, Agent)):
            name = one_of(getattr(kind, "__name__", kind), [*AGENTS, *DEEP], "agent")
            kind = AGENTS.get(name, name)
        label = str(getattr(kind, "__name__", kind) if label is None else label)
        if label in agents:
            raise ValueError(f"two agents are called {label}: give agents as a dict by label")
        if not isinstance(own, Mapping) or "seed" in own:
            raise ValueError(f"{label}'s parameters must be a dict, with no seed: seeds are shared")
        agents[label] = kind, dict(own)
    return agents


def parameter_names(kind: Any, own: dict[str, Any]) -> set[str]:
    """Return the parameters that an agent takes."""
    if kind in DEEP:
        from sr_agents.sb3 import player

        return player.parameter_names(kind)
    return set(settable(kind.defaults(**own)))


def settings_of(
    kind: Any, own: dict[str, Any], shared: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    """Yield each combination of the shared parameters that an agent takes and has not set."""
    fixed = {*own, *(("epsilon", "beta") if {"epsilon", "beta"} & {*own} else ())}
    names = [name for name in shared if name in parameter_names(kind, own) - fixed]
    values = [shared[name] if isinstance(shared[name], list) else [shared[name]] for name in names]
    return (dict(zip(names, setting, strict=True)) for setting in itertools.product(*values))
