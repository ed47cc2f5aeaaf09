"""The experiment that needs no configuration: who notices when the reward moves?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sr_agents.experiments.experiment import Experiment
from sr_agents.experiments.phases import Change, Probe, Train
from sr_envs import MDP, exact, make_mdp

BASELINES = ("SRAgent", "TDAgent", "QAgent", "DynaQAgent", "ModelBasedAgent")


def reward_change(
    world: Any,
    agents: Sequence[Any] = BASELINES,
    steps: int | None = None,
    seeds: int = 20,
    gamma: float = 0.95,
) -> Experiment:
    """Train for `steps`, move the reward to another state, and train for as long again.

    In one condition the agents that can be told are; in the other all must find the change. The
    reward goes to another terminal state if there is one, and otherwise to the state that pays
    less and that a random walk visits a middling amount. By default `steps` is 100 for each
    state and action, and at least 2,000. A chain has no choices, so only V's error is measured.
    A world that pays nothing first gets a reward of 1, placed in the same way.
    """
    mdp = world if isinstance(world, MDP) else make_mdp(world)
    if not mdp.rewards.any():
        mdp = mdp.with_rewards({_new_place(mdp, gamma): 1.0})
    steps = steps or max(2000, 100 * mdp.n_states * mdp.n_actions)
    measures = ["regret", "V_error"] if mdp.n_actions > 1 else ["V_error"]
    relearn = Train(
        steps,
        "after the change",
        probe_every=max(steps // 20, 1),
        measures=measures + ["recovery"] * (mdp.n_actions > 1),
    )
    rewards = {mdp.states.label(_new_place(mdp, gamma)): float(np.abs(mdp.rewards).max())}
    return Experiment(
        mdp,
        [Train(steps), Probe("before", measures)],
        agents,
        conditions={
            name: [Change(rewards=rewards, told=told), relearn]
            for name, told in (("told", "if_able"), ("found", False))
        },
        parameters={"gamma": gamma},
        seeds=seeds,
    )


def _new_place(mdp: MDP, gamma: float) -> int:
    visits = exact.Successor(mdp, min(gamma, 0.999)).occupancy(mdp.start)
    pays = mdp.rewards if mdp.rewards.ndim == 1 else np.zeros(mdp.n_states)
    if mdp.rewards.ndim == 2 and mdp.reward_on == "arrival":
        np.maximum.at(pays, mdp.outcomes.next_state, mdp.outcomes.reward)
    unpaid = (pays <= 0) | (pays < pays.max())
    if mdp.terminal.sum() == 1 and mdp.n_actions > 1:
        unpaid &= ~mdp.terminal  # A lone terminal is the goal, whatever it pays.
    for eligible in (unpaid & mdp.terminal, unpaid, np.ones(mdp.n_states, bool)):
        if (states := np.flatnonzero(eligible & (visits > 0))).size:
            break
    return int(states[np.argsort(visits[states], kind="stable")[len(states) // 2]])
