"""Agents through every interface, beside CoBeL-RL, JAX and the bare row update."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np

import sr_agents
from benchmarks import peers
from benchmarks.measure import duration, printed_by, rate, report, seconds
from sr_agents import DynaQAgent, QAgent, SRAgent
from sr_envs import Normal

FAMILY = ["TD", "Q", "Sarsa", "ActionSR", "DynaSR", "ModelSR", "ModelBased", "LinearRL", "Hybrid"]
MEMORY = """
import gymnasium as gym, psutil, sr_agents
def learn(size):
    return sr_agents.SRAgent(gym.make("SROpenField-v0", size=size), epsilon=1).learn(size**4 // 4)
learn(3)
before, agent = psutil.Process().memory_info().rss, learn({size})
print(psutil.Process().memory_info().rss - before)
"""


def field(size: int, **options: Any) -> Any:
    """Make an open field."""
    return gym.make("SROpenField-v0", size=size, **options)


def learning_rate(agent: Any, budget: float = 0.3) -> float:
    """Return an agent's steps a second, once it has learnt for a while."""
    agent.learn(1000)
    n_steps = int(budget * 1000 / seconds(lambda: agent.learn(1000), 1)) + 1000
    return n_steps / seconds(lambda: agent.learn(n_steps), 5)


def by_hand(agent: Any, n_steps: int) -> list[int]:
    """Run the loop that a user would write, and return the states visited."""
    env, path = agent.env, []
    obs, _ = env.reset()
    for _ in range(n_steps):
        action = agent.act(obs)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        agent.update(obs, action, reward, next_obs, terminated, truncated)
        obs = env.reset()[0] if terminated or truncated else next_obs
        path.append(obs)
    return path


def versus(what: str, ours: float, name: str, theirs: float, target: float | None = None) -> None:
    """Report two rates."""
    report(what, rate(ours), f"{name} {rate(theirs)}", ours / theirs, target)


def against_peers() -> None:
    """The targets."""
    cobel = peers.cobel_rate("SR", 11)
    for size in (11, 31, 64):
        agent, what = (
            SRAgent(field(size), seed=0).learn(peers.WARM_UP),
            f"`SRAgent.learn`, {size**2:,} states",
        )
        ours = learning_rate(agent)
        if size == 11:
            versus(what, ours, "CoBeL-RL", cobel, 400)
            hand = 100_000 / seconds(lambda agent=agent: by_hand(agent, 100_000))
            versus("`act`, `step`, `update` by hand, 121 states", hand, "CoBeL-RL", cobel, 15)
        versus(what, ours, "JAX scan", peers.jax_rate(size, 4 * 10**7 // size**2), 10)
        bare = peers.bare_rate(np.array(by_hand(agent, 200_000)), size**2)
        versus(what, ours, "bare row update", bare, 0.6 if size > 11 else None)
        if size > 11:
            revaluing(agent)
            used, M = printed_by(MEMORY.format(size=size))[0], 8 * size**4
            report(
                f"Memory, {size**2:,} states",
                f"{used / 1e6:.1f} MB",
                f"M, {M / 1e6:.1f} MB",
                M / used,
                0.91,
            )
    ours = learning_rate(QAgent(field(11), seed=0))
    versus(
        "`QAgent.learn`, 121 states",
        ours,
        "CoBeL-RL, no replay",
        peers.cobel_rate("DynaQ", 11),
        400,
    )
    for replays in (10, 32):
        ours = learning_rate(DynaQAgent(field(11), replays=replays, seed=0))
        theirs = peers.cobel_rate("DynaQ", 11, replays)
        versus(f"`DynaQAgent.learn`, {replays} replays", ours, "CoBeL-RL", theirs, 100)


def revaluing(agent: SRAgent) -> None:
    """`set_rewards` and a read of V, against the product alone."""
    M, rewards = agent.M, np.random.default_rng(0).random(len(agent.V))
    ours = seconds(lambda: (agent.set_rewards(rewards), agent.V), 50)
    product = seconds(lambda: M @ rewards, 50)
    what = f"`set_rewards`, then V, {len(M):,} states"
    report(what, duration(ours), f"`M @ r` {duration(product)}", product / ours, 0.5)


def wide() -> None:
    """Other agents, options and interfaces, on mazes, against the plain fused SR there."""
    for size in (15, 45):
        world = {"id": "SRRandomMaze-v0", "size": size, "seed": 7}
        n_states = gym.make(**world).observation_space.n
        plain = learning_rate(SRAgent(gym.make(**world), seed=0))
        noisy = gym.make(**world, slip=0.2, rewards=Normal(0, 1))
        agents = {
            "SR, softmax": SRAgent(gym.make(**world), beta=5),
            "SR, λ 0.8": SRAgent(gym.make(**world), lam=0.8),
            "TD, λ 0.8": sr_agents.TDAgent(gym.make(**world), lam=0.8),
            "SR, slip and noise everywhere": SRAgent(noisy),
            "SR, under a wrapper": SRAgent(gym.Wrapper(gym.make(**world))),
            "SR, 64 environments": SRAgent(gym.make_vec(**world, num_envs=64)),
            **{name: getattr(sr_agents, f"{name}Agent")(gym.make(**world)) for name in FAMILY},
        }
        for name, agent in agents.items():
            versus(f"{name}, {n_states:,} states", learning_rate(agent, 0.1), "SR", plain)

    taxi = gym.make(max(name for name in gym.registry if name.startswith("Taxi")))
    taxi.reset()
    alone = 20_000 / seconds(lambda: [taxi.step(0) for _ in range(20_000)])
    versus("SR on Gymnasium's Taxi", learning_rate(SRAgent(taxi)), "its `step` alone", alone)

    def decaying(initial: float) -> float:
        """Most of M has no way to be refreshed, and shrinks at every step."""
        env = gym.make("SRChain-v0", P=np.eye(500)[(np.arange(500) + 1) % 2], start=0)
        agent = SRAgent(env, alpha=1e-5, initial_M=np.full((500, 500), initial))
        return learning_rate(agent)

    versus("SR, entries decaying from 1e-305", decaying(1e-305), "from 1", decaying(1), 0.9)


def main() -> None:
    against_peers()
    wide()


if __name__ == "__main__":
    main()
