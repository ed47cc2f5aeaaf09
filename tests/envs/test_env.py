import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_array_equal
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import sr_envs
from sr_envs import MDP, Bernoulli, Normal


def steps(env, *actions):
    return [env.step(action)[:4] for action in actions]


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ({}, [(2, 0, False, False), (2, 1, False, True)]),
        ({"terminal": ["s3"]}, [(2, 0, False, False), (2, 1, True, False)]),
        ({"terminal": ["s3"], "reward_on": "arrival"}, [(2, 1, True, False), (2, 0, True, False)]),
    ],
)
def test_absorbing_is_not_terminal(options, last):
    env = gym.make("SRChain-v0", **options)
    assert env.reset()[0] == 0
    assert steps(env, 0, 0, 0) == [(1, 0, False, False), *last]


def test_actions_are_checked():
    env = gym.make("SRGrid-v0")
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    start = env.reset()[0]
    for action in (-1, 4, 1.5, None, [1]):
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    assert env.unwrapped.state == start and env.unwrapped.steps == 0
    assert env.step(np.array(1))[0] == start + 1


def test_a_masked_action_stays_and_pays_only_the_step_cost():
    P = np.tile([0.0, 1.0], (2, 2, 1))
    env = gym.make("SRMDP-v0", P=P, rewards=[5, 0], action_mask=[[1, 0], [1, 1]], step_cost=0.5)
    mask = env.reset(options={"state": 0})[1]["action_mask"]
    assert mask.dtype == np.int8 and mask.tolist() == [1, 0]
    assert [step[:2] for step in steps(env, 1, 0)] == [(0, -0.5), (1, 4.5)]


def test_a_zero_probability_is_never_drawn():
    env = gym.make_vec("SRChain-v0", 10_000, P=[[0.5, 0.499991, 0]] * 3, start=0)
    env.reset(seed=0)
    assert max(env.step(np.zeros(10_000, int))[0].max() for _ in range(100)) == 1


@pytest.mark.parametrize(("given", "limit"), [(None, 1000), (7, 7), (5000, 5000), (-1, None)])
def test_the_time_limit_grows_with_the_world_and_gives_way(given, limit):
    single = gym.make("SRRing-v0", n_states=50, max_episode_steps=given)
    for env in (single, gym.make(single.spec, max_episode_steps=given)):
        env.reset()
        assert next((t for t in range(1, 6000) if env.step(0)[3]), None) == limit
    many = gym.make_vec("SRRing-v0", 1, n_states=50, max_episode_steps=given)
    many.reset()
    assert next((t for t in range(1, 6000) if many.step([0])[3][0]), None) == limit


def test_random_rewards():
    env = gym.make_vec(
        "SRChain-v0", 20_000, P=np.eye(2), rewards={0: Normal(3, 2), 1: Bernoulli(0.2, 5)}
    )
    states = env.reset(seed=0)[0]
    paid = env.step(np.zeros(20_000, int))[1]
    assert paid[states == 0].mean() == pytest.approx(3, abs=0.1)
    assert paid[states == 0].std() == pytest.approx(2, abs=0.1)
    assert set(paid[states == 1]) == {0, 5}


def test_rewards_drift_within_their_bounds():
    env, chances = gym.make("SRTwoStep-v0"), []
    for episode in range(3000):
        env.reset(seed=None if episode else 0)
        chances.append(env.unwrapped.drifted().rewards[3:])
    assert 0.25 <= np.min(chances) < 0.26 and 0.74 < np.max(chances) <= 0.75
    assert np.diff(chances, axis=0).std() == pytest.approx(0.025, rel=0.08)
    env.reset(seed=0)
    assert_array_equal(env.unwrapped.drifted().rewards[3:], chances[0])


def test_mistyped_options_name_the_nearest():
    with pytest.raises(ValueError, match="did you mean 'slip'"):
        gym.make("SRFourRooms-v0", slp=0.1)
    with pytest.raises(ValueError, match="did you mean 'rewards'"):
        gym.make("SRRing-v0", reward=[1])
    with pytest.raises(ValueError, match="did you mean 'observation'"):
        gym.make("SRGrid-v0", observations="onehot")
    with pytest.raises(ValueError, match="did you mean 'walls'"):
        gym.make("SRGrid-v0", schedule=[{"step": 5, "wall": [(1, 2)]}])


SCHEDULE = [{"step": 4, "rewards": [2, 0, 0]}, {"episode": 3, "rewards": [0, 3, 0]}]
SCHEDULED = [0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0]


def test_a_schedule_runs_on_steps_and_episodes():
    env, paid = gym.make("SRChain-v0", schedule=SCHEDULE), []
    env.reset()
    for _ in range(4):
        env.reset()
        paid += [step[1] for step in steps(env, 0, 0, 0)]
    assert paid == SCHEDULED


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_native_vector_does_what_the_sync_one_does(mode):
    schedule = [{"step": 40, "goal": (1, 0)}, {"episode": 4, "walls": [(0, 1)]}]
    world = dict(layout="S.G\n...", schedule=schedule, max_episode_steps=9, mask_walls=True)
    world |= dict(observation="window", features=np.arange(12).reshape(6, 2))
    native = gym.make_vec("SRGrid-v0", 5, autoreset_mode=mode, **world)
    sync = gym.make_vec("SRGrid-v0", 5, "sync", {"autoreset_mode": mode}, **world)
    assert native.metadata["autoreset_mode"] is mode
    assert_array_equal(native.reset(seed=0)[0], sync.reset(seed=0)[0])
    for actions in np.random.default_rng(0).integers(4, size=(120, 5)):
        ours, theirs = native.step(actions), sync.step(actions)
        for mine, other in zip(ours[:4], theirs[:4], strict=True):
            assert_array_equal(mine, other)
        assert_array_equal(ours[4]["action_mask"], theirs[4]["action_mask"])
        for lane in np.flatnonzero(theirs[4].get("_features", [])):
            assert_array_equal(ours[4]["features"][lane], theirs[4]["features"][lane])
        done = ours[2] | ours[3]
        for lane in np.flatnonzero(done) if mode is AutoresetMode.SAME_STEP else ():
            assert_array_equal(ours[4]["final_obs"][lane], theirs[4]["final_obs"][lane])
        if mode is AutoresetMode.DISABLED and done.any():
            with pytest.raises(gym.error.ResetNeeded):
                native.step(actions)
            assert_array_equal(*(e.reset(options={"reset_mask": done})[0] for e in (native, sync)))


def test_the_native_vector_checks_actions():
    env = gym.make_vec("SRGrid-v0", 2)
    first = env.reset()[0]
    for actions in ([1, -1], [1, 4], [1], [0.5, 1]):
        with pytest.raises(ValueError, match="action"):
            env.step(actions)
    assert env.call("state") == tuple(first)


VECTORS = {
    "native": lambda: gym.make_vec("SRChain-v0", 3),
    "wrapped": lambda: gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("SRChain-v0", 3)),
    "sync": lambda: gym.make_vec("SRChain-v0", 3, "sync"),
    "async": lambda: gym.make_vec("SRChain-v0", 3, "async"),
    "dummy": lambda: make_vec_env("sr_envs:SRChain-v0", 3, vec_env_cls=DummyVecEnv),
    "subprocess": lambda: make_vec_env(
        "sr_envs:SRChain-v0", 3, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"}
    ),
}


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_changes_reach_as_many_environments_as_states(kind):
    env, actions = VECTORS[kind](), np.zeros(3, int)
    env.reset()
    sr_envs.set_rewards(env, [4, 5, 6])
    with pytest.raises(ValueError, match="shape"):
        sr_envs.set_rewards(env, [1, 2])
    with pytest.raises(ValueError, match="keep their numbers"):
        sr_envs.set_mdp(env, MDP(np.eye(2)))
    assert env.step(actions)[1].tolist() == [4, 4, 4]
    sr_envs.set_mdp(env, MDP(np.eye(3)[[1, 0, 0]], [7, 8, 9]))
    assert [x.tolist() for x in env.step(actions)[:2]] == [[0, 0, 0], [8, 8, 8]]
    env.close()


def test_a_foreign_environment_cannot_be_changed():
    for env in (gym.make("FrozenLake-v1"), gym.make_vec("FrozenLake-v1", 2)):
        with pytest.raises(ValueError, match="not an sr_envs environment"):
            sr_envs.set_rewards(env, {0: 1})


def test_observations_by_hand():
    def seen(observation, **options):
        return gym.make("SRGrid-v0", layout="S#\n.G", observation=observation, **options).reset()[0]

    assert seen("onehot").tolist() == [1, 0, 0]
    assert seen("coordinates", start=(1, 0)).tolist() == [1, 0]
    assert seen([[1, 2], [3, 4], [5, 6]]).tolist() == [1, 2]
    walls, terminals, rewards = seen("window", window_radius=1).reshape(3, 3, 3)
    assert walls.tolist() == [[1, 1, 1], [1, 0, 1], [1, 0, 0]]
    assert terminals[2, 2] == rewards[2, 2] == terminals.sum() == rewards.sum() == 1
    with pytest.raises(ValueError, match="need a maze"):
        gym.make("SRChain-v0", observation="window")


@pytest.mark.parametrize(
    "observation",
    ["index", "onehot", "coordinates", "window", "pixels", np.tri(3)],
    ids=lambda o: str(o)[:11],
)
@pytest.mark.parametrize("algorithm", [DQN, PPO])
def test_deep_agents_learn_from_each_observation_across_a_scheduled_change(algorithm, observation):
    env = gym.make(
        "SRGrid-v0",
        layout="GSH",
        observation=observation,
        schedule=[{"step": 20, "rewards": {(0, 0): -1, (0, 2): 1}}],
        step_cost=0.1,
    )
    pixels = env.observation_space.dtype == np.uint8
    settings = {
        DQN: dict(buffer_size=200, target_update_interval=50, train_freq=2, exploration_fraction=1),
        PPO: dict(n_steps=64, n_epochs=5),
    }[algorithm]
    policy = "CnnPolicy" if pixels else "MlpPolicy"
    model = algorithm(policy, env, 1e-3, gamma=0.5, seed=0, **settings).learn(320)
    assert model.predict(env.reset()[0], deterministic=True)[0] == 1


def test_a_change_cannot_make_a_scheduled_one_impossible():
    env = gym.make("SRGrid-v0", layout="S.G", schedule=[{"step": 5, "walls": [(0, 1)]}])
    with pytest.raises(ValueError, match="scheduled for step 5"):
        sr_envs.change(env, start=(0, 1))


def test_a_moved_goal_leaves_the_holes():
    lake = MDP.from_env(gym.make("FrozenLake-v1"))
    assert lake.with_goal(3).terminal.nonzero()[0].tolist() == [3, 5, 7, 11, 12]
