"""Learning from a Gymnasium vector environment, through the recorded driver."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from sr_agents.engine.core import Kernel, without_kernels
from sr_agents.engine.fused import NEVER, Plan
from sr_agents.engine.recorded import Recorded
from sr_agents.engine.stepped import Driver
from sr_envs.checks import Array, finite_array
from sr_envs.compiled.part import Part

LONGEST = 64
"""The most steps that a copy's experience waits before it is learnt."""


class Lanes(Part):
    """The state and the chosen action of each copy."""

    def __init__(self, core: Any, count: int) -> None:
        self.core = core
        self.state, self.action = np.zeros((2, count), np.int64)


def choose_all(lanes: Lanes) -> None:
    """Draw an action for every copy."""
    for lane in range(len(lanes.state)):
        lanes.action[lane] = lanes.core.choose(lanes.state[lane])


class BatchedDriver(Driver):
    """Steps all copies together, and learns each copy's stretch of steps in order.

    A rule with traces, or one that waits for the next action, needs a copy's steps in a row, so
    they are gathered for up to `LONGEST` steps; other rules learn after every step. The step in
    which a copy resets is no transition, and is left out.
    """

    choose_all = Kernel(choose_all, "lanes")

    def __init__(self, recorded: Recorded, seed: int | None) -> None:
        super().__init__(recorded.learner, seed)
        self.recorded, self.lanes = recorded, Lanes(recorded.learner.core, self.env.num_envs)
        default = self.env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(self.env.unwrapped, "autoreset_mode", default))

    def begin(self, plan: Plan) -> None:
        if plan.start >= 0 or plan.episode_steps < NEVER:
            raise ValueError("start and episode_steps need a single environment, not a vector")
        self.learner.follow()
        super().begin(plan)

    def reset(self, plan: Plan) -> None:
        self._see(*self.env.reset(seed=self.seed))
        self.seed, self.resetting = None, np.zeros(self.env.num_envs, bool)
        self.earned, self.length = np.zeros((2, self.env.num_envs))

    def advance(self, plan: Plan, pause: int) -> None:
        core, self.left_at = self.learner.core, None
        while core.steps < min(plan.last_step, pause) and core.episodes < plan.last_episode:
            wanted = -(-(plan.last_step - core.steps) // self.env.num_envs)
            stretch = min(LONGEST if core.rule.is_sequential() else 1, wanted)
            steps = np.array([self._step_all() for _ in range(stretch)])
            steps = steps.transpose(1, 2, 0).reshape(steps.shape[1], -1)
            # Rows that are not learnt go last, so the record keeps its size and its memory.
            count = min(int(steps[-1].sum()), plan.last_step - core.steps)
            s, a, r, s_next, flags, earned, length, _ = steps[
                :, (-steps[-1]).argsort(kind="stable")
            ]
            self.recorded.record.fill(s, a, r, s_next, flags, 0 * s)
            first = core.episodes
            core.expected = -1  # The first copy's steps do not follow the last copy's.
            self.recorded.play(0, count)
            if core.episodes > first:
                ended = flags[:count].nonzero()
                core.returns[first : core.episodes] = earned[ended]
                core.lengths[first : core.episodes] = length[ended]
        self.left_at = self.clock()

    def _step_all(self) -> tuple[Array, ...]:
        learner, lanes = self.learner, self.lanes
        if not learner.link.is_remote:
            learner.follow()
        self.choose_all()
        s, a, real = lanes.state.copy(), lanes.action.copy(), ~self.resetting
        observations, r, terminated, truncated, info = self.env.step(
            learner.link.actions.members(a)
        )
        r, done = finite_array(r, "the rewards"), terminated | truncated
        s_next = self._see(observations, info)
        if self.mode is AutoresetMode.NEXT_STEP:
            self.resetting = done
        elif self.mode is AutoresetMode.SAME_STEP:
            for lane in np.flatnonzero(done):
                s_next[lane] = learner.link.observations.number(info["final_obs"][lane])
        elif done.any():
            self._see(*self.env.reset(options={"reset_mask": done}))
        earned, length = self.earned + r * real, self.length + real
        self.earned, self.length = earned * ~done, length * ~done
        flags = self.recorded.flags(s, s_next, terminated, truncated)
        return s, a, r, s_next, flags, earned, length, real

    def _see(self, observations: Any, info: dict[str, Any]) -> Array:
        states = self.learner.link.observations.numbers(observations)
        self.lanes.state[:] = states
        if "action_mask" in info:
            masks = info["action_mask"]
            new = masks != self.learner.core.task.allowed.take(states, axis=0)
            if new.any():
                given = info.get("_action_mask", True) & masks.any(axis=1)
                for lane in np.flatnonzero(new.any(axis=1) & given):
                    self.learner.set_mask(states[lane], masks[lane])
        return states

    __getstate__ = without_kernels
