"""The base of every rule that learns a one-step model."""

from __future__ import annotations

from sr_agents.engine.rule import Rule, Step, Task
from sr_agents.parts.model import Model
from sr_envs import MDP
from sr_envs.checks import Array


class ModelledRule(Rule):
    """A rule with a `model`. By default it values actions by one step of lookahead on V."""

    def __init__(self, task: Task, model: Model) -> None:
        super().__init__(task)
        self.model = model

    def action_values(self, s: int, Q: Array) -> None:
        self.model.look_ahead(s, self, Q)

    def ready(self, step: Step) -> bool:
        return self.model.ready()

    def prepare(self, step: Step) -> None:
        self.model.prepare()

    def world_changed(self, mdp: MDP | None) -> None:
        self.model.world_changed(mdp)
