"""The base of every rule that learns a one-step model."""

from __future__ import annotations

from sr_agents.engine.rule import Rule, Step, Task
from sr_agents.parts.model import Model
from sr_envs import MDP
from sr_envs.checks import Array
from sr_envs.compiled.jit import compiled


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


class DerivedRule(ModelledRule):
    """A rule whose values follow from its model, state by state."""

    can_be_told = True
    _derived_at: tuple[float, ...] = ()

    def derive(self, s: int) -> None:
        """Take in what the model now says of `s`."""
        raise NotImplementedError("a derived rule needs derive")

    def settle(self) -> None:
        """Finish any work that `derive` put off."""

    def is_outdated(self) -> bool:
        return self._derived_at != self._settings()

    def world_changed(self, mdp: MDP | None) -> None:
        super().world_changed(mdp)
        if self.model.true_model or (self.model.used and self.is_outdated()):
            compiled(derive_all, self)()
        self._derived_at = self._settings()

    def _settings(self) -> tuple[float, ...]:
        return self.gamma, getattr(self, "control_cost", 0.0)


def derive_all(rule: DerivedRule) -> None:
    """Take in a whole new model."""
    for s in range(rule.task.n_states):
        rule.derive(s)
    rule.settle()
