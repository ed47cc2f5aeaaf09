"""`sr-gym demo`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import gymnasium as gym
import typer

import sr_envs
from sr_agents import SRAgent, TDAgent
from sr_envs import exact
from sr_envs.archive import replacing

GAMMA = 0.95
OLD, NEW = (2, 10), (9, 2)


def demo(out: Annotated[Path, typer.Option(help="The figure's file.")] = Path("demo.png")) -> None:
    """Work through a three-state chain, then move a maze's reward and draw who notices."""
    _six_steps()
    _moved_reward(out)


def _six_steps() -> None:
    agents = [kind(gym.make("SRChain-v0"), gamma=0.9, alpha=0.5) for kind in (TDAgent, SRAgent)]
    lines = []
    for step in range(6):
        values = [" ".join(f"{v:.3f}" for v in agent.learn(1).V) for agent in agents]
        move = ("s1 -> s2", "s2 -> s3", "s3 -> s3")[step % 3]
        lines.append(f"  {step + 1}     {move}   {values[0]}   {values[1]}")
    print("A chain s1 -> s2 -> s3, where s3 pays 1 and restarts it (gamma 0.9, alpha 0.5):\n")
    print(f"  step  move       {'V by TD':20}V = M r by the SR", *lines, sep="\n")


def _moved_reward(out: Path) -> None:
    import matplotlib.pyplot as plt

    from sr_agents import plotting

    maze = sr_envs.make_mdp("SRFourRooms-v0", terminal=[], rewards={OLD: 1}, start="anywhere")
    worlds = maze, maze.with_rewards({NEW: 1})
    values = {"Exact": [exact.values(world, GAMMA) for world in worlds]}
    for name, kind in (("SR", SRAgent), ("TD", TDAgent)):
        env = gym.make("SRMDP-v0", mdp=maze)
        agent = kind(env, gamma=GAMMA, epsilon=1.0, seed=0).learn(5_000_000)
        values[name] = [agent.V]
        sr_envs.set_rewards(env, {NEW: 1})
        for row, column in (OLD, NEW):  # One step into each place, from the cell above it.
            state, _ = env.reset(options={"state": (row - 1, column)})
            next_state, reward, *_ = env.step(2)
            agent.update(state, 2, reward, next_state, False, True)
        values[name].append(agent.V)

    print("\nFour rooms, learnt on a random walk. The reward moves, and each agent takes one")
    print("step into the old place and one into the new. Largest error in V, of the peak:\n")
    for name in ("SR", "TD"):
        pairs = zip(values[name], values["Exact"], strict=True)
        before, after = (abs(learnt - true).max() / true.max() for learnt, true in pairs)
        print(f"  {name}: {before:.0%} before, {after:.0%} after")

    figure, axes = plt.subplots(2, 3, figsize=(9, 6), layout="constrained")
    top = max(V.max() for V in values["Exact"])
    for row, when in enumerate(("Before", "After the reward moves,\nand one visit to each place")):
        for ax, (name, maps) in zip(axes[row], values.items(), strict=True):
            plotting.values(worlds[row], maps[row], ax=ax, vmin=0, vmax=top, colorbar=name == "TD")
            ax.set(title=name * (row == 0), ylabel=when * (name == "Exact"))
    with replacing(out) as file:
        figure.savefig(file, dpi=110, format=out.suffix[1:] or "png")
    plt.close(figure)
    print(f"\nWrote {out}")
