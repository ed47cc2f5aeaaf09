"""Sarsa(λ) (Rummery and Niranjan 1994).

δ = r + γ Q(s', a') − Q(s, a),    Q += α δ e
"""

from __future__ import annotations

from sr_agents.agent import Agent
from sr_agents.engine.parameters import UNSET
from sr_agents.engine.rule import Step, Task
from sr_agents.parts.action_values import ActionValues
from sr_agents.parts.on_policy import EXPECTED, OnPolicyRule
from sr_envs.checks import Array


class Sarsa(OnPolicyRule):
    def __init__(
        self, task: Task, alpha: float = UNSET, lam: float = 0.0, initial_value: float = 0.0
    ) -> None:
        super().__init__(task)
        self.values = ActionValues(task, alpha, lam, initial_value)

    def action_values(self, s: int, Q: Array) -> None:
        self.values.read(s, Q)

    def update(self, step: Step) -> None:
        self.hold(step)

    def finish(self, step: Step, a_next: int) -> None:
        s_next = step.s_next
        ahead = self.state_value(s_next) if a_next == EXPECTED else self.values.Q[s_next, a_next]
        self.values.learn(step, step.r + (0.0 if step.terminated else self.gamma * ahead))

    def end_episode(self) -> None:
        self.release(EXPECTED)
        self.values.traces.clear()


class SarsaAgent(Agent):
    """Learns the action values of the policy that it follows. Parameters are `QAgent`'s."""

    rule = Sarsa
