"""Q-learning, with Watkins's traces (Watkins 1989).

δ = r + γ max Q(s', ·) − Q(s, a),    Q += α δ e
"""

from __future__ import annotations

from sr_agents.agent import Agent
from sr_agents.engine.parameters import UNSET
from sr_agents.engine.rule import Rule, Step, Task
from sr_agents.parts.action_values import ActionValues
from sr_envs.checks import Array


class QLearning(Rule):
    on_policy = False

    def __init__(
        self, task: Task, alpha: float = UNSET, lam: float = 0.0, initial_value: float = 0.0
    ) -> None:
        super().__init__(task)
        self.values = ActionValues(task, alpha, lam, initial_value)

    def action_values(self, s: int, Q: Array) -> None:
        self.values.read(s, Q)

    def state_value(self, s: int) -> float:
        return self.task.policy.best(s, self.values.Q[s])

    def target(self, step: Step) -> float:
        return step.r + (0.0 if step.terminated else self.gamma * self.state_value(step.s_next))

    def update(self, step: Step) -> None:
        values = self.values
        if values.traces.lam and values.Q[step.s, step.a] < self.state_value(step.s):
            values.traces.clear()  # An exploring action ends the greedy path.
        values.learn(step, self.target(step))

    def rehearse(self, step: Step) -> None:
        self.values.back_up(step.s, step.a, self.target(step))

    def end_episode(self) -> None:
        self.values.traces.clear()

    def is_sequential(self) -> bool:
        return self.values.traces.lam > 0


class QAgent(Agent):
    """Learns the optimal action values from experience alone.

    Parameters
    ----------
    alpha, lam
        As for `SRAgent`, with visits counted for each state and action.
    initial_value : float
        Where Q starts.
    """

    rule = QLearning
