"""A weighted mixture of rules, which all learn from every step (Daw et al. 2011).

Q = Σ_i w_i Q_i
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sr_agents.agent import SHARED, Agent, agent_class
from sr_agents.engine.parameters import Holders, holders, stem
from sr_agents.engine.rule import Rule, Step, Task
from sr_agents.engine.told import Told
from sr_envs import MDP
from sr_envs.checks import Array, finite_array

DEFAULT = ("SRAgent", "ModelBasedAgent")


class Mixture(Rule):
    """`first` at `weight`, and `second`, which may be a mixture itself, at the rest."""

    def __init__(self, first: Rule, second: Rule, weight: float) -> None:
        super().__init__(first.task)
        self.first, self.second, self.weight = first, second, weight
        self.other = np.zeros(first.task.n_actions)
        self.can_be_told = first.can_be_told or second.can_be_told
        self.can_rest = first.can_rest or second.can_rest
        self.on_policy = first.on_policy or second.on_policy
        self.is_random = first.is_random or second.is_random

    def action_values(self, s: int, Q: Array) -> None:
        self.first.action_values(s, Q)
        self.second.action_values(s, self.other)
        for a in range(len(Q)):
            Q[a] = self.weight * Q[a] + (1 - self.weight) * self.other[a]

    def state_value(self, s: int) -> float:
        first, second = self.first.state_value(s), self.second.state_value(s)
        return self.weight * first + (1 - self.weight) * second

    def update(self, step: Step) -> None:
        self.first.update(step)
        self.second.update(step)

    def end_episode(self) -> None:
        self.first.end_episode()
        self.second.end_episode()

    def tell(self, told: Told) -> None:
        self.first.tell(told)
        self.second.tell(told)

    def rest(self, n_replays: int) -> None:
        self.first.rest(n_replays)
        self.second.rest(n_replays)

    def successor_error(self, step: Step) -> float:
        error = self.first.successor_error(step)
        return self.second.successor_error(step) if math.isnan(error) else error

    def ready(self, step: Step) -> bool:
        return self.first.ready(step) and self.second.ready(step)

    def prepare(self, step: Step) -> None:
        self.first.prepare(step)
        self.second.prepare(step)

    def world_changed(self, mdp: MDP | None) -> None:
        self.first.world_changed(mdp)
        self.second.world_changed(mdp)

    def check_told(self, told: Told) -> None:
        self.first.check_told(told)
        self.second.check_told(told)

    def is_outdated(self) -> bool:
        return self.first.is_outdated() or self.second.is_outdated()

    def is_sequential(self) -> bool:
        return self.first.is_sequential() or self.second.is_sequential()


def mixture(task: Task, agents: Sequence[str] = DEFAULT, **numbered: Any) -> Rule:
    rules = []
    for number, name in enumerate(agents, 1):
        own = {key: numbered[f"{key}_{number}"] for key in agent_class(name).rule_defaults()}
        rules.append(agent_class(name).rule(task, **own))
    rule = rules.pop()
    while rules:
        weight = numbered[f"weight_{len(rules)}"]
        rule = Mixture(rules.pop(), rule, weight)
    return rule


class HybridAgent(Agent):
    """Acts on a weighted sum of other agents' values. Those that can be told of rewards are.

    Parameters
    ----------
    agents : list
        Two or more classes, class names, `(class, parameters)` pairs or untrained agents. By
        default, the SR and the model-based agent.
    weights : list of float, optional
        By default equal. They become the parameters `weight_1`, the first agent's share,
        `weight_2`, the second's share of the rest, and so on, each free between 0 and 1.
    **parameters
        `alpha` sets that parameter in every agent that has it, and `alpha_2` in the second alone.
    """

    rule = mixture

    def __init__(
        self,
        env: Any,
        gamma: float | None = None,
        *,
        agents: Sequence[Any] = DEFAULT,
        weights: Any = None,
        **parameters: Any,
    ) -> None:
        if not isinstance(agents, list | tuple) or len(agents) < 2:
            raise ValueError("agents must be a list of two or more agents")
        names: list[str] = []
        own: dict[str, Any] = {}
        for number, entry in enumerate(agents, 1):
            if isinstance(entry, Agent):
                gamma = entry.parameters["gamma"] if gamma is None else gamma
                if entry.num_timesteps or entry.parameters["gamma"] != gamma:
                    raise ValueError("a hybrid's agents must be untrained, and share its gamma")
                entry = type(entry), {key: entry.parameters[key] for key in entry.rule_defaults()}
            kind, settings = entry if isinstance(entry, list | tuple) else (entry, {})
            if issubclass(kind := agent_class(kind), HybridAgent):
                raise ValueError("list a hybrid's agents in place of the hybrid")
            names.append(kind.__name__)
            own |= {f"{key}_{number}": value for key, value in settings.items()}
        given = _spread(parameters | {"weights": weights}, self.defaults(agents=names))
        given |= {} if gamma is None else {"gamma": gamma}
        super().__init__(
            env,
            agents=names,
            **given | own | {name: given[name] for name in own.keys() & parameters.keys()},
        )

    @classmethod
    def rule_defaults(cls, agents: Sequence[Any] = DEFAULT, **_: Any) -> dict[str, Any]:
        defaults: dict[str, Any] = {"agents": agents}
        for number, entry in enumerate(agents, 1):
            kind = agent_class(entry[0] if isinstance(entry, list | tuple) else entry)
            defaults |= {f"{key}_{number}": value for key, value in kind.rule_defaults().items()}
        return defaults | {f"weight_{n}": 1 / (len(agents) - n + 1) for n in range(1, len(agents))}

    @property
    def weights(self) -> Array:
        """Each agent's share of the mixture."""
        shares = [self.parameters[f"weight_{n}"] for n in range(1, len(self.parameters["agents"]))]
        return np.r_[shares, 1] * np.cumprod(np.r_[1, 1 - np.array(shares)])

    @weights.setter
    def weights(self, weights: Any) -> None:
        self.set_parameters(weights=weights)

    def set_parameters(self, **values: Any) -> None:
        super().set_parameters(**_spread(values, self.parameters))

    @cached_property
    def _holders(self) -> Holders:
        rule: Any = self._rule
        held, last = holders(rule, SHARED), len(self.parameters["agents"])
        for number in range(1, last):
            held |= holders(rule.first, self.parameters, f"_{number}", [rule.task])
            held[f"weight_{number}"], rule = [(rule, "weight")], rule.second
        return held | holders(rule, self.parameters, f"_{last}", [rule.task])


def _spread(values: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    """Turn `weights`, and names without a number, into the numbered parameters."""
    values, spread = dict(values), {}
    if (weights := values.pop("weights", None)) is not None:
        weights = finite_array(weights, "weights")
        if weights.shape != (len(known["agents"]),) or weights.min() < 0 or not weights.any():
            raise ValueError("weights needs one number for each agent, none negative, not all 0")
        rest = weights[::-1].cumsum()[::-1]
        spread = {f"weight_{n + 1}": weights[n] / (rest[n] or 1) for n in range(len(weights) - 1)}
    for name in list(values):
        if numbered := [key for key in known if key != name and stem(key) == name]:
            spread |= dict.fromkeys(numbered, values.pop(name))
    return spread | values
