"""Russek et al. 2017: which agents pass latent learning, a detour and policy revaluation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from sr_agents import plotting
from sr_agents.experiments import Change, Condition, Experiment, Phase, Probe, Rest, Train, run
from sr_agents.experiments.experiment import Protocol
from sr_agents.reproductions.report import Finding, Report
from sr_envs import MDP, exact
from sr_envs.checks import Array
from sr_envs.schedule import changed

RUNS = 500
GAMMA = 0.95
TASKS = ("latent", "detour", "policy")
SR_TD = {"initial_M": "identity", "true_model": True, "weights_from_value_error": True}
AGENTS: dict[str, tuple[Any, int, str]] = {
    "TD with lookahead": (("TDAgent", {"true_model": True}), 10, "fail fail fail"),
    "SR-TD": (("SRAgent", SR_TD), 10, "pass fail fail"),
    "SR-MB": (("ModelSRAgent", {"alpha": 0.1}), 10, "pass pass fail"),
    "SR-Dyna, 10 replays": ("DynaSRAgent", 10, "pass fail fail"),
    "Dyna-Q, 10 replays": ("DynaQAgent", 10, "fail fail fail"),
    "SR-Dyna, 10,000 replays": ("DynaSRAgent", 10_000, "pass pass pass"),
    "Dyna-Q, 10,000 replays": ("DynaQAgent", 10_000, "pass pass pass"),
    "Value iteration": ("ModelBasedAgent", 10, "pass pass pass"),
}
"""Each agent, its replays after a change, and the published verdicts on the three tasks."""


def values(agent: Any, mdp: MDP) -> Array:
    """The map that the paper judges: V, or the best Q of an agent that replays."""
    return agent.V if agent.on_policy else agent.Q.max(axis=1)


def experiment(agents: Any, replays: int = 10, seeds: Any = RUNS) -> Experiment:
    """The three tasks, with `replays` offline steps after each change."""
    upper, lower, start, second_start = (1, 9), (8, 9), (7, 0), (8, 8)

    def placed_at(cell: tuple[int, int], times: int) -> list[Phase]:
        return [Train(episodes=times, start=cell, episode_steps=1), Rest(replays)]

    latent = [Train(25_000), Change(rewards={upper: 10}, told=False), *placed_at(upper, 20)]
    detour = [
        Train(10_000),
        Change(rewards={(4, 9): 10}, told=False),
        Train(episodes=5, start=(4, 0)),
        Rest(replays),
        Change(walls=[(4, 5)]),
        *placed_at((4, 4), 40),
    ]
    policy = [
        *latent,
        *[Train(episodes=1, start=cell) for cell in [start, *[start, second_start] * 10]],
        Change(rewards={upper: 10, lower: 20}, told=False),
        *placed_at(lower, 20),
    ]
    worlds = "SRLatentMaze-v0", "SRDetourMaze-v0", "SRLatentMaze-v0"
    options = {"rewards": {}, "max_episode_steps": 25_000}
    return Experiment(
        agents=agents,
        conditions={
            task: Condition(world, [*phases, Probe(measures=[values])], options)
            for task, world, phases in zip(TASKS, worlds, (latent, detour, policy), strict=True)
        },
        parameters={"gamma": GAMMA, "epsilon": 0.1},
        seeds=seeds,
    )


def path_of(mdp: MDP, V: Array) -> tuple[list[int], bool]:
    """Climb `V` from the start. It passes if no move to a highest neighbour is ever suboptimal."""
    best, moves = exact.optimal(mdp, GAMMA).V, mdp.transitions.next_state.reshape(mdp.n_states, -1)
    path, passes = [int(mdp.start.argmax())], True
    branches = {path[0]}
    while branches and passes:
        state = branches.pop()
        if not mdp.terminal[state]:
            neighbours = moves[state][moves[state] != state]
            highest = neighbours[V[neighbours] == V[neighbours].max()]
            right = np.isclose(GAMMA * best[highest], best[state], rtol=1e-9, atol=0)
            passes = bool(right.all())
            branches.update(highest.tolist())
            path += [int(highest[right.argmin()])] * (state == path[-1])
    return path, passes


def reproduce(seeds: Sequence[int], **running: Any) -> Report:
    """Run the whole table, and judge the policy that each median value map implies."""
    figure, axes = plt.subplots(len(TASKS), len(AGENTS), figsize=(16, 7.4), layout="constrained")
    findings = []
    for column, (label, (agent, replays, published)) in enumerate(AGENTS.items()):
        tasks = experiment({label: agent}, replays, seeds)
        if agent != "ModelBasedAgent":
            tasks = replace(tasks, parameters={**tasks.parameters, "alpha": 0.3})
        medians = run(tasks, **running).groupby(["condition", "state"])["value"].median()
        for task, expected, ax in zip(TASKS, published.split(), axes[:, column], strict=True):
            mdp, V = _last_world(tasks.conditions[task]), medians[task].to_numpy()
            path, passes = path_of(mdp, V)
            ours = "pass" if passes else "fail"
            findings.append(
                Finding(f"{label}: {task}", ours, expected, "published", ours == expected)
            )
            heading = f"{label}\n" * (task == TASKS[0])
            plotting.values(mdp, V.clip(0), ax=ax, colorbar=False, log=True)
            plotting.trajectories(mdp, [path], ax=ax, color="white" if passes else "red")
            ax.set_title(f"{heading}{ours} (paper: {expected})", fontsize=10)
            ax.set_ylabel(task if column == 0 else "")
    figure.suptitle("Median values, each on a log scale of its own, and the path that climbs them")
    return Report(findings, figure)


def _last_world(condition: Any) -> MDP:
    mdp = Protocol.of(condition).mdp
    for phase in condition.phases:
        mdp = changed(mdp, getattr(phase, "changes", {}))
    return mdp
