"""The phases of an experiment. Each is data that can check itself beforehand, and play itself."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from sr_agents.agent import Agent
from sr_agents.experiments.measures import MEASURES, Subject, View
from sr_envs import MDP, set_mdp
from sr_envs.checks import flag, one_of, whole
from sr_envs.schedule import CHANGES, changed


class Phase:
    """The base of all phases, users' own too."""

    name: str | None = None
    measures: Sequence[Any] = ()

    def check(self, mdp: MDP, agent: Any) -> MDP:
        """Raise `ValueError` if `agent` cannot do this in `mdp`; return the world after it."""
        return mdp

    def play(self, subject: Subject, name: str) -> None:
        """Do it, recording any measures under `name`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Probe(Phase):
    """Measure, without a step and without learning.

    Parameters
    ----------
    measures : list
        Names from `MEASURES`, or functions `(agent, mdp)` that give a number or one for each state.
    between : two states, or two (state, action) pairs
        The options of "preference" and "revaluation".
    choice : (state, action)
        The choice of "choice".
    """

    name: str | None = None
    measures: Sequence[Any] = ("return", "regret")
    _: KW_ONLY
    between: Any = None
    choice: Any = None

    def __post_init__(self) -> None:
        _listed(self.measures, "measures")

    def keys(self, mdp: MDP) -> list[tuple[int, ...]]:
        """Return the options of `between` as indices into V or Q."""
        if not isinstance(self.between, list | tuple) or len(self.between) != 2:
            raise ValueError("preference and revaluation need between=, with two options")
        return [_option(mdp, option) for option in self.between]

    def check(self, mdp: MDP, agent: Any) -> MDP:
        named = [
            one_of(m, MEASURES, "measure") if not callable(m) else _name(m) for m in self.measures
        ]
        if len(set(named)) < len(named):
            raise ValueError(f"two measures have one name, among {named}: define each with def")
        if {m for m in self.measures if not callable(m)} & {"preference", "revaluation"}:
            self.keys(mdp)
        if "choice" in self.measures and (
            self.choice is None or len(_option(mdp, self.choice)) != 2
        ):
            raise ValueError("the measure choice needs choice=(state, action)")
        return mdp

    def play(self, subject: Subject, name: str, at: int = 0) -> View:  # type: ignore[override]
        view = View(subject, self)
        for measure in self.measures:
            if callable(measure):
                subject.record(name, at, _name(measure), measure(subject.agent, view.mdp))
            else:
                subject.record(name, at, measure, MEASURES[measure](view))
        return view


@dataclass(frozen=True, eq=False)
class Train(Phase):
    """Act and learn for `steps` steps or `episodes` episodes.

    Parameters
    ----------
    start, episode_steps
        Where episodes start and when they are cut, as for `Agent.learn`.
    probe_every : int, optional
        Take `measures` at the start and then each so many steps, or episodes. Without it they are
        taken once, at the end.
    measures : list
        As for `Probe`, and "recovery": the first probe at which the greedy policy is nearly
        optimal, or the phase's length where there is none, with "recovered" to tell which.
        With `probe_every` the default is return, regret and recovery.
    """

    steps: int | None = None
    name: str | None = None
    _: KW_ONLY
    episodes: int | None = None
    start: Any = None
    episode_steps: int | None = None
    probe_every: int | None = None
    measures: Sequence[Any] = ()
    between: Any = None
    choice: Any = None

    def __post_init__(self) -> None:
        _listed(self.measures, "measures")
        if (self.steps is None) == (self.episodes is None):
            raise ValueError("Train needs either steps or episodes")
        for name in ("steps", "episodes", "episode_steps", "probe_every"):
            if getattr(self, name) is not None:
                vars(self)[name] = whole(getattr(self, name), name, 1)
        if self.probe_every and not self.measures:
            vars(self)["measures"] = ("return", "regret", "recovery")

    @property
    def _probe(self) -> Probe:
        measures = [measure for measure in self.measures if measure != "recovery"]
        return Probe(self.name, measures, between=self.between, choice=self.choice)

    def check(self, mdp: MDP, agent: Any) -> MDP:
        if self.start is not None:
            mdp.index(self.start)
        if not isinstance(agent, Agent) and (
            self.episodes or self.episode_steps or self.start is not None
        ):
            raise ValueError("it trains by steps alone: give no episodes, start or episode_steps")
        if "recovery" in self.measures and not self.probe_every:
            raise ValueError("the measure recovery needs probe_every")
        return self._probe.check(mdp, agent)

    def play(self, subject: Subject, name: str) -> None:
        agent, length, probe = subject.agent, self.steps or self.episodes or 0, self._probe
        subject.reward_before, first_step, recovered = agent.total_reward, agent.num_timesteps, None
        options = {"start": self.start, "episode_steps": self.episode_steps}
        options = {key: value for key, value in options.items() if value is not None}
        stops = [*range(0, length, self.probe_every), length] if self.probe_every else [length]
        for last, at in itertools.pairwise([0, *stops]):
            if self.episodes:
                agent.learn(episodes=at - last, **options)
            else:
                # Counted from the phase's start, as some agents overshoot a request.
                agent.learn(max(first_step + at - agent.num_timesteps, 0), **options)
            view = probe.play(subject, name, at)
            if "recovery" in self.measures and recovered is None and view.has_recovered:
                recovered = agent.num_timesteps - first_step
        if "recovery" in self.measures:
            taken = agent.num_timesteps - first_step
            subject.record(name, length, "recovery", taken if recovered is None else recovered)
            subject.record(name, length, "recovered", recovered is not None)


@dataclass(frozen=True, eq=False)
class Watch(Phase):
    """Forced trials, `times` over and in random order if `shuffle`.

    A trial is a start state followed by the actions to take. It then runs on through any steps
    that leave no choice, so in a chain the start is enough. With `then_free` the agent makes the
    remaining choices itself, to the episode's end.
    """

    trials: Sequence[Sequence[Any]]
    times: int = 1
    shuffle: bool = False
    then_free: bool = False

    def check(self, mdp: MDP, agent: Any) -> MDP:
        if not isinstance(agent, Agent):
            raise ValueError("it cannot learn from forced trials")
        whole(self.times, "times")
        flag(self.shuffle, "shuffle")
        flag(self.then_free, "then_free")
        for trial in _listed(self.trials, "trials"):
            if not isinstance(trial, list | tuple) or not trial:
                raise ValueError(f"a trial is a list of a start state and actions, not {trial!r}")
            mdp.index(trial[0])
            for action in trial[1:]:
                mdp.actions.index(action)
        return mdp

    def play(self, subject: Subject, name: str) -> None:
        trials = list(self.trials) * int(self.times)
        rng = np.random.default_rng([subject.seed, subject.agent.num_timesteps, 1])
        order = rng.permutation(len(trials)) if self.shuffle else range(len(trials))
        subject.env.reset(seed=int(rng.integers(2**62)))
        for index in order:
            self._trial(subject.agent, subject.env, *trials[index])

    def _trial(self, agent: Agent, env: Any, start: Any, *actions: Any) -> None:
        mdp, state, done = env.unwrapped.mdp, env.reset(options={"state": start})[0], False
        left = [mdp.actions.index(action) for action in actions]

        def goes_on() -> bool:
            no_choice = mdp.terminal[state] or mdp.action_mask[state].sum() == 1
            return bool(left or self.then_free or no_choice)

        while not done and goes_on():
            previous, action = state, left.pop(0) if left else agent.act(state)
            state, reward, terminated, truncated, _ = env.step(action)
            done = terminated or truncated or not goes_on()
            agent.update(previous, action, reward, state, terminated, done)


class Change(Phase):
    """Change the world, with the keywords of `sr_envs.change`.

    `told` says whether agents hear of the new rewards: False, and they must find them; True, and
    an agent that cannot be told is refused; or "if_able". Nobody is told of new transitions
    or terminals.
    """

    def __init__(self, *, told: bool | str | None = None, **changes: Any) -> None:
        self.changes = {one_of(name, CHANGES, "change"): value for name, value in changes.items()}
        of_rewards = bool({"rewards", "goal", "mdp"} & changes.keys())
        self.told = False if told is None and not of_rewards else told
        if self.told not in (True, False, "if_able"):
            raise ValueError("a change of rewards must say told=True, False or 'if_able'")
        if self.told and not of_rewards:
            raise ValueError("agents can be told only of rewards")

    def check(self, mdp: MDP, agent: Any) -> MDP:
        if self.told is True and not agent.can_be_told:
            raise ValueError("it cannot use told rewards: say told='if_able' or told=False")
        if isinstance(agent, Agent):
            agent._learner.show(_applied(self, mdp))  # Its rule may refuse the new world.
        return _applied(self, mdp)

    def play(self, subject: Subject, name: str) -> None:
        agent, base = subject.agent, subject.env.unwrapped
        if subject.keeps_baseline:
            subject.baseline = base.drifted(), agent.V, agent.Q
        set_mdp(base, _applied(self, base.mdp))
        subject.told = bool(self.told) and agent.can_be_told
        if subject.told:
            agent.set_rewards(base.mdp)

    def __repr__(self) -> str:
        given = self.changes | {"told": self.told}
        return f"Change({', '.join(f'{name}={value!r}' for name, value in given.items())})"


@lru_cache(maxsize=16)
def _applied(change: Change, mdp: MDP) -> MDP:
    """All runs get the same changed world, and so share its solution."""
    return changed(mdp, change.changes)


@dataclass(frozen=True, eq=False)
class Rest(Phase):
    """Replay `replays` steps offline. For an agent without replay, rest changes nothing."""

    replays: int

    def check(self, mdp: MDP, agent: Any) -> MDP:
        whole(self.replays, "replays")
        return mdp

    def play(self, subject: Subject, name: str) -> None:
        if subject.agent.can_rest:
            subject.agent.rest(self.replays)


def _listed(value: Any, name: str) -> Any:
    if not isinstance(value, list | tuple):
        raise ValueError(f"{name} must be a list, not {value!r}")
    return value


def _name(measure: Any) -> str:
    return getattr(getattr(measure, "func", measure), "__name__", type(measure).__name__)


def _option(mdp: MDP, option: Any) -> tuple[int, ...]:
    if isinstance(option, list | tuple) and len(option) == 2 and not mdp.states.is_cell(option):
        return mdp.index(option[0]), mdp.actions.index(option[1])
    return (mdp.index(option),)
