"""What holds for every registered id."""

import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_array_equal
from stable_baselines3.common.env_checker import check_env as check_env_for_sb3

import sr_envs

every_id = pytest.mark.parametrize("name", sr_envs.WORLDS)


def rollout(env, seed=None):
    if seed is not None:
        env.reset(seed=seed)
    seen = []
    for action in np.random.default_rng(0).integers(env.action_space.n, size=60):
        seen.append(env.step(action)[:4])
        if any(seen[-1][2:]):
            env.reset()
    return seen


@every_id
def test_both_checkers_pass_without_a_warning(name):
    with warnings.catch_warnings(action="error"):
        check_env(gym.make(name).unwrapped)
        check_env_for_sb3(gym.make(name))


@every_id
def test_a_seed_decides_a_run_and_a_pickle_goes_on(name):
    env = gym.make(name)
    assert env.spec.max_episode_steps and env.spec.to_json()
    assert rollout(env, 3) == rollout(gym.make(name), 3)
    assert rollout(pickle.loads(pickle.dumps(env))) == rollout(env)


@every_id
def test_rendering_shows_where_the_agent_is(name):
    for mode in ("ansi", "rgb_array"):
        env = gym.make(name, render_mode=mode)
        env.reset(options={"state": 0})
        first = env.render()
        env.reset(options={"state": 1})
        assert not np.array_equal(first, env.render())
    assert first.dtype == np.uint8 and first.shape[2] == 3


def assert_frequencies(mdp, state, action, next_states, rewards):
    row = mdp.transition_matrix[[state * mdp.n_actions + action]].toarray()[0]
    seen = np.bincount(next_states, minlength=mdp.n_states) / len(next_states)
    assert (abs(seen - row) <= 5 * np.sqrt(row * (1 - row) / len(next_states)) + 1e-12).all()
    error = abs(np.mean(rewards) - mdp.expected_rewards[state, action])
    assert error <= 5 * np.std(rewards) / len(rewards) ** 0.5 + 1e-9


@every_id
def test_samples_match_the_table(name):
    mdp = sr_envs.make_mdp(name)
    options = {"SRTwoStep-v0": {"drift": 0}, "SRFourRooms-v0": {"slip": 0.3}}.get(name, {})
    mdp, rng = sr_envs.make_mdp(name, **options) if options else mdp, np.random.default_rng(1)
    env, many = gym.make("SRMDP-v0", mdp=mdp), gym.make_vec("SRMDP-v0", 4000, mdp=mdp)
    env.reset(seed=0)
    many.reset(seed=0)
    for state in rng.choice(np.flatnonzero(~mdp.terminal), 3).tolist():
        action = int(rng.choice(np.flatnonzero(mdp.action_mask[state])))
        steps = [(env.reset(options={"state": state}), env.step(action))[1] for _ in range(500)]
        assert_frequencies(mdp, state, action, [s[0] for s in steps], [s[1] for s in steps])
        many.reset(options={"state": state})
        assert_frequencies(mdp, state, action, *many.step(np.full(4000, action))[:2])


@every_id
def test_the_vector_is_native_seeded_and_picklable(name):
    runs = []
    for _ in range(2):
        env = gym.make_vec(name, 3)
        assert isinstance(env, sr_envs.MDPVectorEnv)
        env.reset(seed=5)
        env = pickle.loads(pickle.dumps(env)) if runs else env
        runs.append(
            [env.step(np.array([0, 0, env.single_action_space.n - 1]))[:4] for _ in range(30)]
        )
        assert runs[-1][-1][0] in env.observation_space
    assert_array_equal(*runs)


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, gymnasium; gymnasium.make('sr_envs:SRGrid-v0').reset();"
        "print([m for m in 'numba pandas matplotlib torch sr_agents'.split() if m in sys.modules]);"
        "import sr_agents.cli;"
        "print([m for m in 'pandas matplotlib torch joblib tqdm'.split() if m in sys.modules])"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.split() == ["[]", "[]"]
