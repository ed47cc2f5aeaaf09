"""The public surface, on our environments and on others."""

import os
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import sr_envs
from sr_agents import Agent, QAgent, Rule, SarsaAgent, SRAgent


class Corridor(gym.Env):
    """Three steps to a reward, in spaces that do not start at 0. It reuses its observation."""

    action_space = Discrete(2, start=-1)

    def __init__(self, space=None):
        self.observation_space = space or Discrete(4, start=5)
        self.shown = np.zeros(2, np.int64)

    def observe(self):
        self.shown[:] = divmod(self.place, 2)
        if isinstance(self.observation_space, Dict):
            return {"place": self.shown}
        return 5 + self.place if isinstance(self.observation_space, Discrete) else self.shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space
        self.place += 1
        return self.observe(), float(self.place == 3), self.place == 3, False, {}


@pytest.mark.parametrize("space", [None, MultiDiscrete([2, 2]), Dict(place=MultiDiscrete([2, 2]))])
def test_foreign_spaces(space):
    env = Corridor(space)
    agent = SRAgent(env, 0.9, seed=0).learn(3000)
    assert_allclose(agent.V, [0.81, 0.9, 1, 0])
    assert agent.predict(env.reset()[0])[0] in env.action_space


def test_told_rewards_in_a_foreign_world():
    agent = SRAgent(Corridor(), 0.9, seed=0).learn(3000)
    with pytest.raises(ValueError, match="reward_on"):
        agent.set_rewards([0, 0, 0, 2])
    assert_allclose(agent.values_for([0, 0, 0, 2], reward_on="arrival"), [1.62, 1.8, 2, 0])
    assert_allclose(agent.values_for(np.outer([0, 1, 0, 0], [1, 1])), [0.9, 1, 0, 0])


def test_blackjacks_last_observation_lends_nothing():
    agent = SRAgent(gym.make("Blackjack-v1"), 1, seed=0).learn(20_000)
    twenty = np.ravel_multi_index((20, 10, 0), (32, 11, 2))
    assert agent.predict((20, 10, 0))[0] == 0 and 0.2 < agent.Q[twenty, 0] < 0.7
    agent.set_rewards({int(twenty): 100}, reward_on="arrival")
    assert agent.Q[twenty, 0] == 0


def test_evaluate_policy_and_what_follows_it():
    env = Monitor(gym.make("SRDynaMaze-v0"))
    agent = SRAgent(env, seed=0).learn(30_001)
    assert evaluate_policy(agent, env, 3) == (1, 0)
    assert (
        evaluate_policy(agent, Monitor(gym.make("SRDynaMaze-v0")), 3, deterministic=False)[0] == 1
    )
    assert agent.predict(np.arange(47))[0].tolist() == [agent.predict(s)[0] for s in range(47)]


@pytest.mark.parametrize("make", [Corridor, lambda: gym.make("SRChain-v0", terminal=[2])])
def test_a_stale_observation_is_never_paired_with_a_real_step(make):
    def meddle(agent):
        if agent.num_timesteps % 7 == 0:
            agent.env.reset()

    agent = SRAgent(make(), 0.9, seed=0).learn(500, meddle, callback_every=1)
    for _ in range(50):
        agent.learn(4).env.reset()
    assert_allclose(agent.M[:3, :3], [[1, 0.9, 0.81], [0, 1, 0.9], [0, 0, 1]], atol=1e-6)


def test_a_reward_wrapper_is_never_dropped():
    class Toll(gym.Wrapper):
        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            return observation, reward - (action == 1), *rest

    env = Toll(gym.make("SRMDP-v0", P=np.ones((1, 2, 1)), rewards=[3]))
    assert_allclose(SRAgent(env, 0, epsilon=1, seed=0).learn(200).Q, [[3, 2]])


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("how", ["native", "sync", "foreign"])
@pytest.mark.parametrize("lam", [0.0, 0.8])
def test_vector_environments_teach_no_false_reset_step(how, mode, lam):
    world = {"terminal": [2], "reward_on": "arrival"}
    env = {
        "native": lambda: gym.make_vec("SRChain-v0", 3, autoreset_mode=mode, **world),
        "sync": lambda: gym.make_vec("SRChain-v0", 3, "sync", {"autoreset_mode": mode}, **world),
        "foreign": lambda: gym.vector.SyncVectorEnv([Corridor] * 3, autoreset_mode=mode),
    }[how]()
    agent = SRAgent(env, 0.9, lam=lam, seed=0).learn(1001)
    assert_allclose(agent.M[0, :3], [1, 0.9, 0.81], atol=1e-6)
    assert agent.num_timesteps == 1001
    assert {*agent.episode_returns} == {1} and {*agent.episode_lengths} == {2 + (how == "foreign")}


def test_an_on_policy_rule_converges_on_a_vector():
    env = gym.make_vec("SRRandomMDP-v0", 16, n_states=5)
    agent = SarsaAgent(env, 0.8, epsilon=1, seed=0).learn(200_000)
    assert_allclose(agent.V, sr_envs.exact.values(env.mdp, 0.8), rtol=0.03)


def test_choices():
    env = gym.make(
        "SRMDP-v0", P=np.ones((1, 4, 1)), rewards=[[0, 1, 1, 2]], action_mask=[[1, 1, 1, 0]]
    )
    agent = QAgent(env, 0, epsilon=0.3, seed=0)

    def frequencies(*mask):
        return np.bincount([agent.act(0, *mask) for _ in range(10_000)], minlength=4) / 10_000

    assert_allclose(frequencies(), [1 / 3, 1 / 3, 1 / 3, 0], atol=0.02)
    assert agent.learn(500).Q.tolist() == [[0, 1, 1, -np.inf]]
    assert_allclose(frequencies([1, 1, 0, 0]), [0.15, 0.85, 0, 0], atol=0.02)
    assert_allclose(agent.policy, [[0.1, 0.45, 0.45, 0]])
    assert_allclose(frequencies(), agent.policy[0], atol=0.02)
    agent.beta = np.log(2)
    assert agent.epsilon is None
    assert_allclose(frequencies(), [0.2, 0.4, 0.4, 0], atol=0.02)
    agent.repeat_bias = np.log(4)
    agent.update(0, 0, 0.0, 0, False, False)
    assert_allclose(agent.watch([(0, 0, 0.0, 0, False, False)]), np.log([0.5]))
    agent.beta = 1e6
    assert_allclose(agent.policy, [[0, 0.5, 0.5, 0]])


def test_callbacks_logs_and_progress(capsys):
    calls = []
    agent = SRAgent(gym.make("SRChain-v0"))
    agent.learn(10_000, lambda a: calls.append(a.num_timesteps) or len(calls) < 3, True)
    assert calls == [1000, 2000, 3000] and "3.00k/10.0k" in capsys.readouterr().err
    assert agent.episode_returns.tolist() == [1] * 1000 and {*agent.episode_lengths} == {3}
    agent.learn(episodes=4, start="s2", episode_steps=1)
    assert agent.episode_lengths[-5:].tolist() == [3, 1, 1, 1, 1] and agent.total_reward == 1000


@pytest.mark.parametrize("wrapper", [lambda env: env, gym.Wrapper])
@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_leaves_the_run_whole(wrapper):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach only the main thread")
    agent = SRAgent(wrapper(gym.make("SRGrid-v0", slip=0.1)), seed=0).learn(10)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs start deaf to it.
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10**12)
    whole = SRAgent(gym.make("SRGrid-v0", slip=0.1), seed=0).learn(agent.num_timesteps + 100)
    assert_array_equal(agent.learn(100).M, whole.M)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gamma": 1.1}, "gamma must be between 0 and 1"),
        ({"alpha": np.nan}, "alpha must be a finite"),
        ({"lamda": 0.5}, "did you mean 'lam'"),
        ({"epsilon": 0.1, "beta": 1}, "not both"),
        ({"repeat_bias": 1}, "needs softmax"),
        ({"initial_M": np.eye(2)}, "shape"),
        ({"true_model": "false"}, "True or False"),
        ({"seed": -1}, "seed"),
        ({"env": "SRChain-v0"}, "gym.make"),
        ({"env": gym.make("CartPole-v1")}, "continuous"),
        ({"env": Corridor(), "true_model": True}, "needs an sr_envs environment"),
    ],
)
def test_bad_settings_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        SRAgent(**{"env": gym.make("SRChain-v0"), **options})


@pytest.mark.parametrize(
    "call",
    [
        lambda agent: agent.act(-1),
        lambda agent: agent.act(25),
        lambda agent: agent.act(0.5),
        lambda agent: agent.act(0, [0, 0, 0, 0]),
        lambda agent: agent.act(0, [1, 1]),
        lambda agent: agent.update(0, 4, 0.0, 1, False, False),
        lambda agent: agent.update(0, 0, np.nan, 1, False, False),
        lambda agent: agent.update(0, 0, 0.0, 25, False, False),
        lambda agent: agent.update(0, 0, 0.0, 1, False, False, [2, 0, 0, 0]),
        lambda agent: agent.watch([(0, 0, 0.0, 1, False, False), (0, 0, 0.0, 99, False, False)]),
        lambda agent: agent.predict([0, 25]),
        lambda agent: agent.set_rewards([1, 2]),
        lambda agent: agent.set_rewards({(0, 0): 1}),
        lambda agent: agent.set_parameters(alpha=0.5, lam=2),
        lambda agent: agent.set_parameters(true_model=True),
        lambda agent: agent.learn(-1),
        lambda agent: agent.learn(10, start=(0, 0)),
        lambda agent: agent.rest(10),
    ],
)
def test_bad_calls_change_nothing(call):
    agent, twin = (SRAgent(gym.make("SRGrid-v0"), seed=0).learn(500) for _ in range(2))
    with pytest.raises(ValueError):
        call(agent)
    assert_array_equal(agent.learn(500).Q, twin.learn(500).Q)


def test_two_rules_of_one_name_stay_apart():
    def agent_that_adds(amount):
        class Mine(Rule):
            def __init__(self, task):
                super().__init__(task)
                self.total = 0.0

            def action_values(self, s, Q):
                Q[:] = self.total

            def update(self, step):
                self.total += amount

        return type("MineAgent", (Agent,), {"rule": Mine})(gym.make("SRChain-v0"))

    assert [agent_that_adds(amount).learn(10).V[0] for amount in (1, 2)] == [10, 20]


def test_rewards_that_depend_on_the_action_are_not_pooled_by_state():
    env = gym.make("SRMDP-v0", P=np.full((2, 2, 2), 0.5))
    rows = [
        (s, a, float(a), t, False, False)
        for s, a, t in np.random.default_rng(0).integers(2, size=(300, 3))
    ]
    watching, updated = SRAgent(env, 0), SRAgent(env, 0)
    watching.watch(rows)
    for row in rows:
        updated.update(*row)
    assert watching.Q.tolist() == updated.Q.tolist() == [[0, 1], [0, 1]]


def test_a_masked_step_says_nothing_of_a_states_reward():
    env = gym.make("SRGrid-v0", layout="S..", rewards={(0, 2): 1}, mask_walls=True)
    agent = SRAgent(env, seed=0).learn(1000)
    agent.update(2, 1, 0.0, 2, False, False)
    assert agent.r_bar[1] > 0.5
    with pytest.raises(ValueError, match="misnumbered"):
        SRAgent(gym.wrappers.TransformAction(env, lambda a: 3 - a, env.action_space))


def test_the_first_visit_after_rewards_change_form_reaches_every_way_in():
    env = gym.make("SRGrid-v0", layout="...", rewards={((0, 0), "right"): 5})
    agent = SRAgent(env, 0, epsilon=1, seed=0).learn(1000)
    sr_envs.set_rewards(env, {})
    agent.update(2, 3, 0.0, 1, False, False)
    assert not agent.Q.any()


@pytest.mark.parametrize("how", [None, "sync", "async"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_vectors_follow_schedules_and_resume(how):
    schedule = [{"step": 20, "rewards": [[0, 1]]}]
    env = gym.make_vec(
        "SRMDP-v0", 2, how, P=np.ones((1, 2, 1)), schedule=schedule, max_episode_steps=30
    )
    agent = SRAgent(env, 0, epsilon=1, seed=0)
    for _ in range(20):
        agent.learn(10)
    assert agent.Q.tolist() == [[0, 1]] and len(agent.episode_lengths) == 6
    env.close()


def test_a_vector_run_does_not_depend_on_its_pauses(monkeypatch):
    def learnt():
        return SarsaAgent(gym.make_vec("SRGrid-v0", 7), seed=0).learn(20_001).Q

    first = learnt()
    monkeypatch.setattr("sr_agents.engine.training.STRETCH_SECONDS", 1e-9)
    assert_array_equal(learnt(), first)


def test_a_mistyped_parameter_is_not_set_silently():
    with pytest.raises(ValueError, match="did you mean 'epsilon'"):
        SRAgent(gym.make("SRChain-v0")).epsilom = 0.5
