"""What an agent can tell about the environment that it was given."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
from gymnasium.wrappers import (
    OrderEnforcing,
    PassiveEnvChecker,
    RecordEpisodeStatistics,
    TimeLimit,
    vector,
)

from sr_agents.engine.spaces import Numbering
from sr_envs import MDP, MDPEnv, MDPVectorEnv
from sr_envs.model.names import Names
from sr_envs.model.transitions import check_size

HARMLESS = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
RECORDING = (*HARMLESS, RecordEpisodeStatistics, vector.RecordEpisodeStatistics)


class Link:
    """An environment with its spaces numbered, and the world under its wrappers if it is ours.

    Attributes
    ----------
    base : MDPEnv or None
        Our single environment, where its observations reach the agent as they are.
    fusable : bool
        Stepping `base` directly would skip nothing but the counting in `limits`.
    """

    def __init__(self, env: Any) -> None:
        if not isinstance(env, gym.Env | gym.vector.VectorEnv):
            raise ValueError(
                f"env must be a Gymnasium environment or vector environment, not {env!r}. Use "
                f"gym.make or gym.make_vec; for an MDP, gym.make('SRMDP-v0', mdp=mdp)"
            )
        self.env: Any = env
        self.is_vector = isinstance(env, gym.vector.VectorEnv)
        layers = _layers(env)
        prefix = "single_" if self.is_vector else ""
        spaces = [getattr(env, f"{prefix}{what}_space") for what in ("observation", "action")]
        self._ours = _shows_states(env)
        self.base: MDPEnv | None = layers[-1] if self._ours and not self.is_vector else None
        self.limits: list[Any] = [layer for layer in layers if isinstance(layer, TimeLimit)]
        self.fusable = self.base is not None and _is_bare(env, HARMLESS)
        mdp = self.world()
        acting = gym.ActionWrapper | gym.vector.VectorActionWrapper
        if mdp and not mdp.action_mask.all() and any(isinstance(one, acting) for one in layers):
            raise ValueError("an action wrapper would leave this world's action masks misnumbered")
        self.observations = Numbering(spaces[0], "observation", mdp.states if mdp else None)
        self.actions = Numbering(spaces[1], "action", mdp.actions if mdp else None)
        check_size(self.observations.size, self.actions.size)
        self.states = mdp.states if mdp else Names("state", self.observations.size)
        self.action_names = mdp.actions if mdp else Names("action", self.actions.size)

    def world(self) -> MDP | None:
        """Return the present MDP, that of a vector's first copy, or None if foreign."""
        if not self._ours:
            return None
        base = self.env.unwrapped
        if isinstance(base, gym.vector.SyncVectorEnv):
            base = base.envs[0].unwrapped
        return base.call("mdp")[0] if self.is_remote else base.mdp

    @property
    def is_remote(self) -> bool:
        """Whether the copies are in other processes, and slow to ask."""
        return isinstance(self.env.unwrapped, gym.vector.AsyncVectorEnv)

    def clock(self) -> Any:
        """Return a value that changes with every step and reset, or None if there is none."""
        if self.base is not None:
            return self.base.steps, self.base.resets
        base = self.env.unwrapped
        if isinstance(base, MDPVectorEnv):
            return int(base.lanes.steps.sum()), int(base.lanes.done.sum()), base.resets
        return (base.call("steps"), base.call("resets")) if self._ours else None

    def may_hide_changes(self) -> bool:
        """Tell whether a vector's rewards could be altered, or rescheduled, without our seeing."""
        if not (self.is_vector and self._ours):
            return False
        stages = self.env.unwrapped.call("stage") if self.is_remote else ()
        return any(stage.schedule.pending for stage in stages) or not _is_bare(self.env, RECORDING)

    def features(self) -> Any:
        """Return the `features` that our environment was made with, if any."""
        if not self._ours:
            return None
        base: Any = self.base or self.env.unwrapped
        stages = [base.stage] if self.base else getattr(base, "stages", None) or base.call("stage")
        return stages[0].display.features


def _layers(env: Any) -> list[Any]:
    wrapped = isinstance(env, gym.Wrapper | gym.vector.VectorWrapper)
    return [env, *_layers(env.env)] if wrapped else [env]


def _shows_states(env: Any) -> bool:
    """Tell whether `env` is ours, and observed and driven by the world's own numbers."""
    *wrappers, base = _layers(env)
    changing = gym.ObservationWrapper | gym.vector.VectorObservationWrapper
    if any(isinstance(wrapper, changing) for wrapper in wrappers):
        return False
    if (env.observation_space, env.action_space) != (base.observation_space, base.action_space):
        return False
    if isinstance(base, gym.vector.SyncVectorEnv):
        return all(map(_shows_states, base.envs))
    if isinstance(base, gym.vector.AsyncVectorEnv):
        if not all(base.call("has_wrapper_attr", "refusal")):
            return False
        same = base.single_observation_space == gym.spaces.Discrete(base.call("mdp")[0].n_states)
        specs = [
            wrapper for spec in base.call("spec") if spec for wrapper in spec.additional_wrappers
        ]
        return same and not any("Observation" in wrapper.name for wrapper in specs)
    return isinstance(base, MDPEnv | MDPVectorEnv)


def _is_bare(env: Any, harmless: tuple[type, ...]) -> bool:
    """Tell whether nothing stands between our world and the agent but harmless wrappers."""
    *wrappers, base = layers = _layers(env)
    patched = any({"step", "reset"} & vars(layer).keys() for layer in layers)
    if patched or any(type(wrapper) not in harmless for wrapper in wrappers):
        return False
    if isinstance(base, gym.vector.SyncVectorEnv):
        return all(_is_bare(copy, harmless) for copy in base.envs)
    if isinstance(base, gym.vector.AsyncVectorEnv):
        return all(spec and not spec.additional_wrappers for spec in base.call("spec"))
    return type(base) in (MDPEnv, MDPVectorEnv)
