"""A rule with its policy and its log: the two moves, choose and learn, that every driver makes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sr_agents.engine.rule import Rule, Step
from sr_agents.engine.told import Told
from sr_envs.checks import Array
from sr_envs.compiled.jit import compiled, helper
from sr_envs.compiled.part import Part, outlined
from sr_envs.simulator import ENTERED, TERMINATED, TRUNCATED


@helper
def make_step(s: int, a: int, r: float, s_next: Any, flags: int) -> Step:
    """Spell out a simulator's flags. Where an episode both ends and is cut, it ended."""
    return Step(s, a, r, s_next, flags & TERMINATED != 0, flags == TRUNCATED, flags & ENTERED != 0)


class Core(Part):
    """Everything of an agent that changes as it runs."""

    def __init__(self, rule: Rule, choices: np.random.Generator) -> None:
        self.rule, self.task, self.policy = rule, rule.task, rule.task.policy
        self.choices = choices
        self.Q = np.zeros(rule.task.n_actions)
        self.steps = self.episodes = self.length = self.expected = 0
        self.earned = self.total_reward = 0.0
        self.returns, self.lengths = np.zeros(256), np.zeros(256, np.int64)

    def choose(self, s: int) -> int:
        """Draw an action."""
        if len(self.Q) == 1:
            return 0
        self.rule.action_values(s, self.Q)
        return self.policy.choose(s, self.Q, self.choices.random())

    def ready(self, step: Step) -> bool:
        """Tell whether `learn` can take `step`. If not, Python must `prepare` for it."""
        return self.episodes < len(self.returns) and self.rule.ready(step)

    def prepare(self, step: Step) -> None:
        """Make room for `step`."""
        if self.episodes == len(self.returns):
            self.returns, self.lengths = grown(self.returns), grown(self.lengths)
        self.rule.prepare(step)

    def learn(self, step: Step) -> None:
        """Update the rule and the log."""
        if step.s != self.expected:
            self.close_episode()
        self.rule.update(step)
        self.policy.last_action[step.s] = step.a
        self.steps += 1
        self.length += 1
        self.earned += step.r
        self.total_reward += step.r
        self.expected = step.s_next
        if step.terminated | step.truncated:
            self.returns[self.episodes], self.lengths[self.episodes] = self.earned, self.length
            self.episodes += 1
            self.close_episode()

    @outlined
    def close_episode(self) -> None:
        """End the episode under way, if there is one."""
        if self.length:
            self.rule.end_episode()
            self.length, self.earned = 0, 0.0


def grown(table: Array, length: int | None = None) -> Array:
    """Return `table` with zeros added, to twice its length or to `length`."""
    larger = np.zeros((2 * len(table) if length is None else length, *table.shape[1:]), table.dtype)
    larger[: len(table)] = table
    return larger


def choose(core: Core, s: int) -> int:
    """Draw an action."""
    return core.choose(s)


def learn(core: Core, s: int, a: int, r: float, s_next: int, flags: int) -> bool:
    """Learn from a step, unless Python must prepare for it first."""
    step = make_step(s, a, r, s_next, flags)
    if not core.ready(step):
        return False
    core.learn(step)
    return True


def close_episode(core: Core) -> None:
    """Abandon the episode under way."""
    core.close_episode()


def rest(core: Core, n_replays: int) -> None:
    """Replay offline."""
    core.rule.rest(n_replays)


class Desk(Part):
    """Where Python leaves questions and told rewards for a core, and finds the answers."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.told = Told(core.task.n_states, core.task.n_actions)
        self.states, self.answers = np.zeros(0, np.int64), np.zeros((0, 0))


STATE_VALUE, ACTION_VALUES, PROBABILITIES = range(3)


def answer(desk: Desk, question: int) -> None:
    """Write V, Q or the policy's probabilities for each of `desk.states`."""
    core = desk.core
    core.task.reading = True
    for row in range(len(desk.states)):
        s, answers = desk.states[row], desk.answers[row]
        if question == STATE_VALUE:
            answers[0] = core.rule.state_value(s)
            continue
        core.rule.action_values(s, core.Q)
        p = core.policy.probabilities(s, core.Q)
        for a in range(len(p)):
            value = core.Q[a] if core.task.allowed[s, a] else -math.inf
            answers[a] = value if question == ACTION_VALUES else p[a]
    core.task.reading = False


def tell(desk: Desk) -> None:
    """Hand the rule the told rewards."""
    desk.core.rule.tell(desk.told)


class Kernel:
    """A class attribute that becomes `function`, compiled for the part named, when first used."""

    def __init__(self, function: Callable[..., Any], part: str, *arguments: str) -> None:
        self.function, self.part, self.arguments = function, part, arguments

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, owner: Any, _: Any = None) -> Any:
        if owner is None:
            return self
        kernel = compiled(self.function, getattr(owner, self.part), *self.arguments)
        vars(owner)[self.name] = kernel
        return kernel


def without_kernels(owner: Any) -> dict[str, Any]:
    """Return the attributes to pickle: kernels hold addresses, and are made again."""
    kernels = {name for name in vars(owner) if isinstance(getattr(type(owner), name, 0), Kernel)}
    return {name: value for name, value in vars(owner).items() if name not in kernels}
