"""A Stable-Baselines3 model with as much of an agent's surface as experiments need."""

from __future__ import annotations

import contextlib
import inspect
import random
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger

from sr_agents.engine.told import Told
from sr_agents.sb3.deep_sf import OPTIONS, DeepSF
from sr_agents.sb3.deep_sf_parts import default_network
from sr_envs import MDP
from sr_envs.checks import Array, number, one_of, require_memory

REPLAY = dict(learning_rate=1e-3, target_update_interval=250, buffer_size=10_000, batch_size=64)
TUNED: dict[str, dict[str, Any]] = {
    "DQN": REPLAY,
    "DeepSF": REPLAY,
    "PPO": dict(learning_rate=1e-3, n_steps=256, n_epochs=4, ent_coef=0.01),
    "A2C": dict(learning_rate=2e-3, n_steps=16, gae_lambda=0.95, ent_coef=0.01),
}
"""Settings for small tasks. With its own defaults DQN does not solve even FrozenLake."""

FIXED = {"self", "policy", "env", "seed", "options", "_init_setup_model", "exploration_fraction"}
OWN = ("epsilon", "observation", "explore_again")
_GLOBAL_STREAMS = threading.RLock()


def algorithm(name: str) -> Any:
    """Return the class of one of `TUNED`."""
    return DeepSF if name == "DeepSF" else getattr(stable_baselines3, name)


def parameter_names(name: str) -> set[str]:
    """Return the parameters that a `Player` of this algorithm takes."""
    names = {*inspect.signature(algorithm(name)).parameters}
    names = (names | OPTIONS if name == "DeepSF" else names) - FIXED
    return names | {*OWN} if "exploration_final_eps" in names else names | {"observation"}


class Player:
    """DQN, PPO, A2C or DeepSF in one of our worlds.

    ε falls from 1 to `epsilon` over the first half of the first training phase and stays there,
    as the tabular agents' does, unless `explore_again` restarts it at each change of the world.
    The replay buffer is kept across a change. Told of new rewards, DQN has its buffer relabelled
    with them. PPO and A2C cannot be told. DeepSF's `features` are as `gym.make` takes them; by
    default the world's, or else one-hot ones.
    """

    def __init__(
        self,
        name: str,
        make_env: Callable[..., Any],
        seed: int,
        first_phase: int,
        gamma: float = 0.95,
        **settings: Any,
    ) -> None:
        for key in settings:
            one_of(key, sorted(parameter_names(name)), f"parameter of {name}")
        epsilon = number(settings.pop("epsilon", 0.1), "epsilon", 0, 1)
        self.explore_again = settings.pop("explore_again", False)
        shown = {key: settings.pop(key) for key in ("observation", "features") if key in settings}
        env = make_env(**shown)
        if name == "DeepSF" and env.unwrapped.stage.display.features is None:
            env = make_env(**shown | {"features": _one_hot(env.unwrapped.mdp)})
        self.name, self.gamma = name, number(gamma, "gamma", 0, 1)
        self.on_policy = name in ("PPO", "A2C")
        self.can_be_told = self.can_rest = not self.on_policy
        # Every algorithm gets DeepSF's network, so that a comparison is of the algorithms alone.
        network = default_network(env.observation_space) | (settings.get("policy_kwargs") or {})
        settings = {"device": "cpu"} | TUNED[name] | settings | {"policy_kwargs": network}
        self.env = _Tally(env, settings.get("buffer_size", 0))
        policy = "CnnPolicy" if len(self.env.observation_space.shape or ()) == 3 else "MlpPolicy"
        self._streams = _streams()
        with self._own_streams():
            self.model = algorithm(name)(policy, self.env, gamma=gamma, seed=seed, **settings)
        self.model.set_logger(Logger(None, []))
        self._explored_from, self._world = 0, self._base.mdp
        if not self.on_policy:
            first, span = self.model.exploration_initial_eps, max(first_phase / 2, 1)
            self.model.exploration_schedule = lambda _: float(
                np.interp(self.num_timesteps - self._explored_from, [0, span], [first, epsilon])
            )

    @property
    def num_timesteps(self) -> int:
        """The steps really taken, which a rollout's length may round up."""
        return self.model.num_timesteps

    @property
    def total_reward(self) -> float:
        """The sum of all rewards so far."""
        return self.env.total_reward

    def learn(self, total_timesteps: int) -> None:
        """Train on, in the episode under way."""
        if self.explore_again and self._world is not self._base.mdp:
            self._explored_from, self._world = self.num_timesteps, self._base.mdp
        if total_timesteps:
            with self._own_streams():
                self.model.learn(total_timesteps, reset_num_timesteps=False)

    def rest(self, n_replays: int) -> None:
        """Train on `n_replays` samples from the buffer."""
        if self.num_timesteps and n_replays:
            with self._own_streams():
                batch = self.model.batch_size
                self.model.train(gradient_steps=-(-n_replays // batch), batch_size=batch)

    def set_rewards(self, mdp: MDP) -> None:
        """Tell the model of `mdp`'s rewards."""
        if self.name == "DeepSF":
            self.model.set_rewards(mdp)
            return
        told, buffer = Told(mdp.n_states, mdp.n_actions), self.model.replay_buffer
        told.load(mdp.payments, mdp.reward_on, mdp)
        for age, step in enumerate(reversed(self.env.steps), 1):
            buffer.rewards[(buffer.pos - age) % buffer.buffer_size] = told.reward(*step)

    @property
    def Q(self) -> Array:
        """The action values. PPO and A2C have none, and give their action probabilities."""
        observations = self._observations()
        with torch.no_grad(), self._own_streams():
            tensor = self.model.policy.obs_to_tensor(observations)[0]
            if self.on_policy:
                values = self.model.policy.get_distribution(tensor).distribution.probs.cpu()
            else:
                is_dqn = self.name == "DQN"
                values = (
                    self.model.q_net(tensor).cpu() if is_dqn else self.model.q_values(observations)
                )
        return np.where(self._base.mdp.action_mask, np.asarray(values, float), -np.inf)

    @property
    def V(self) -> Array:
        """The state values. A terminal state that is never stepped from is worth 0."""
        if self.on_policy:
            with torch.no_grad(), self._own_streams():
                tensor = self.model.policy.obs_to_tensor(self._observations())[0]
                V = self.model.policy.predict_values(tensor).cpu().numpy()[:, 0].astype(float)
        else:
            V = self.Q.max(axis=1)
        return V * ~(self._base.mdp.terminal & (self._base.mdp.reward_on == "arrival"))

    @property
    def greedy_policy(self) -> Array:
        """The best allowed action of each state, as probabilities."""
        return np.eye(self._base.mdp.n_actions)[self.Q.argmax(axis=1)]

    @property
    def policy(self) -> Array:
        """The action probabilities of PPO or A2C, among the allowed actions."""
        weights = np.maximum(self.Q, 1e-30) * self._base.mdp.action_mask
        return weights / weights.sum(axis=1, keepdims=True)

    @property
    def _base(self) -> Any:
        return self.env.unwrapped

    def _observations(self) -> Array:
        return self._base.stage.observe(np.arange(self._base.mdp.n_states))

    @contextlib.contextmanager
    def _own_streams(self) -> Iterator[None]:
        """Stable-Baselines3 draws from the global generators: lend them, one thread at a time."""
        with _GLOBAL_STREAMS:
            theirs, threads = _streams(), torch.get_num_threads()
            _set_streams(self._streams)
            torch.set_num_threads(1)
            try:
                yield
            finally:
                self._streams = _streams()
                _set_streams(theirs)
                torch.set_num_threads(threads)


class _Tally(gym.Wrapper[Any, Any, Any, Any]):
    """Adds up the rewards, and remembers the states behind the buffer's observations."""

    def __init__(self, env: Any, size: int) -> None:
        super().__init__(env)
        self.total_reward, self.steps = 0.0, deque[tuple[int, int, int]](maxlen=size)

    def step(self, action: Any) -> Any:
        base: Any = self.unwrapped
        state, result = base.state, self.env.step(action)
        self.total_reward += float(result[1])
        self.steps.append((state, int(action), base.state))
        return result


def _one_hot(mdp: MDP) -> Any:
    """Return a feature for each state where the world pays by state, and else for each pair."""
    size = mdp.n_states if mdp.payments.per == "state" else mdp.action_mask.size
    require_memory(32 * size**2, f"{size:,} one-hot features", "Give DeepSF a few features=.")
    units = np.eye(size)
    return units if mdp.payments.per == "state" else lambda s, a, _: units[s * mdp.n_actions + a]


def _streams() -> tuple[Any, ...]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002


def _set_streams(states: tuple[Any, ...]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])  # noqa: NPY002
    torch.set_rng_state(states[2])
