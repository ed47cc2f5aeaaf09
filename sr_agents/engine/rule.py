"""What a learning rule is given, and what it provides."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from sr_agents.engine.policy import Policy
from sr_agents.engine.told import OUTCOME, Told
from sr_envs.checks import Array
from sr_envs.compiled.part import Part
from sr_envs.model.mdp import MDP


class Step(NamedTuple):
    """One transition.

    `terminated` stops the bootstrap and `truncated` does not; they are never both true. `entered`
    comes with `terminated` where `s_next` is a terminal state, which M still counts.
    """

    s: int
    a: int
    r: float
    s_next: int
    terminated: bool
    truncated: bool
    entered: bool


class Task(Part):
    """What an agent knows before it learns, shared by all its parts.

    Attributes
    ----------
    n_states, n_actions : int
    gamma : float
    allowed : (S, A) bool array
        The action masks.
    policy : Policy
        Turns action values into probabilities.
    rng : Generator
        The rule's own stream. Compiled code has `rng.random()`.
    pays : int
        What rewards depend on: `DEPARTURE`, `ARRIVAL`, `ACTION` or `OUTCOME`.
    reading : bool
        True while a user looks at values, which must not change what the agent does next.
    link, reward_on
        For Python only: the agent's `Link` to its environment, and its `reward_on`.
    """

    link: Any = None
    reward_on: str | None = None

    def __init__(self, policy: Policy, gamma: float, rng: np.random.Generator) -> None:
        self.n_states, self.n_actions = policy.allowed.shape
        self.gamma = gamma
        self.allowed = policy.allowed
        self.policy = policy
        self.rng = rng
        self.pays = OUTCOME
        self.reading = False


class Rule(Part):
    """A learning rule: its parameters, its tables, how it values actions, and its update.

    Override `action_values` and `update`, and others as needed. Methods run compiled, but for
    `__init__`, `prepare` and those after it. Keep each numeric parameter in an attribute of its
    own name, in any part, and it can be changed, swept and fitted with no new compilation.
    """

    can_be_told = False
    """Whether `tell` does anything."""
    can_rest = False
    """Whether `rest` does anything."""
    on_policy = True
    """Whether V is the value of the policy that the agent follows, or of the greedy one."""
    is_random = False
    """Whether the rule draws from `task.rng`, so that the same steps can give other tables."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.gamma = task.gamma
        self.scratch = np.zeros(task.n_actions)

    def action_values(self, s: int, Q: Array) -> None:
        """Write the value of each action in `s` into `Q`."""
        raise NotImplementedError("a rule needs action_values")

    def update(self, step: Step) -> None:
        """Learn from one transition."""
        raise NotImplementedError("a rule needs update")

    def state_value(self, s: int) -> float:
        """Return V(s): by default, the value of the best allowed action."""
        self.action_values(s, self.scratch)
        return self.task.policy.best(s, self.scratch)

    def end_episode(self) -> None:
        """Called after an episode's last update, and when an episode is abandoned."""

    def tell(self, told: Told) -> None:
        """Take on new rewards without experiencing them."""

    def rest(self, n_replays: int) -> None:
        """Replay remembered steps offline."""

    def successor_error(self, step: Step) -> float:
        """Return the length of the successor prediction error that `step` would cause."""
        return math.nan

    def ready(self, step: Step) -> bool:
        """Tell whether `update` can run. If not, `prepare` is called first."""
        return True

    def prepare(self, step: Step) -> None:
        """Do in Python what compiled code cannot, such as growing a table."""

    def world_changed(self, mdp: MDP | None) -> None:
        """Called in Python at the start and after each change; `mdp` is None if foreign.

        Only a rule that is meant to know the true world may look at it.
        """

    def check_told(self, told: Told) -> None:
        """Called in Python before `tell`, to refuse rewards that the rule cannot take."""

    def is_outdated(self) -> bool:
        """Tell whether a changed parameter calls for `world_changed`, to derive tables again."""
        return False

    def is_sequential(self) -> bool:
        """Tell whether the rule carries anything from one step to the next, as traces do."""
        return type(self).end_episode is not Rule.end_episode

    def table(self, name: str, policy: Any) -> Array | None:
        """Return the array that the agent shows as `name`, or None: "M", "r_bar", "V" or "Q".

        V and Q are otherwise made from `state_value` and `action_values`. `policy()` gives the
        (S, A) probabilities that the agent acts with, and `policy(greedy=True)` the greedy ones.
        """
        return None
