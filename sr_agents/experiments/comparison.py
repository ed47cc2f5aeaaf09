"""The experiment that needs no configuration: who notices when the reward moves?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sr_agents.experiments.experiment import Experiment
from sr_agents.experiments.phases import Change, Probe, Train
from sr_envs import MDP, exact, make_mdp
from sr_envs.checks import Array
from sr_envs.exact.policies import moves, read_policy, steps_to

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
    reward goes to a state that pays less and that a random walk visits a middling amount. Where
    choices lead to terminals it goes to another terminal, which is added if there is only one. A
    world that pays nothing first gets a reward of 1. By default `steps` is 100 for each state and
    action, and at least 2,000. A chain has no choices, so its measure is the error in V.
    """
    mdp = world if isinstance(world, MDP) else make_mdp(world)
    if not mdp.rewards.any():
        mdp = mdp.with_rewards({_new_place(mdp, gamma): 1.0})
    steps = steps or max(2000, 100 * mdp.n_states * mdp.n_actions)
    place, has_choices = _new_place(mdp, gamma), mdp.n_actions > 1
    if has_choices and mdp.terminal.any():
        mdp = _ending_at(mdp, place)
    measures = ["regret" if has_choices else "V_error"]
    relearn = Train(
        steps,
        "after the change",
        probe_every=max(steps // 50, 1),
        measures=measures + ["recovery"] * has_choices,
    )
    rewards = {mdp.states.label(place): float(np.abs(mdp.rewards).max())}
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
    visits, reached = exact.Successor(mdp, min(gamma, 0.999)).occupancy(mdp.start), _reached(mdp)
    pays = mdp.rewards if mdp.rewards.ndim == 1 else np.zeros(mdp.n_states)
    if mdp.rewards.ndim == 2 and mdp.reward_on == "arrival":
        np.maximum.at(pays, mdp.outcomes.next_state, mdp.outcomes.reward)
    unpaid = (pays <= 0) | (pays < pays.max())
    unpaid &= mdp.start < 1
    if mdp.terminal.sum() == 1 and mdp.n_actions > 1:
        unpaid &= ~mdp.terminal  # A lone terminal is the goal, whatever it pays.
    for eligible in (unpaid & mdp.terminal, unpaid, np.ones(mdp.n_states, bool)):
        if (states := np.flatnonzero(eligible & reached)).size:
            break
    ranked = states[np.argsort(np.maximum(visits[states], 1e-300), kind="stable")]
    candidates = np.roll(ranked, -(len(ranked) // 2))[:50].tolist()
    # A new terminal must not cut anything off.
    harmless = (s for s in candidates if _reached(_ending_at(mdp, s)).sum() == reached.sum())
    return next(harmless, candidates[0])


def _reached(mdp: MDP) -> Array:
    """Return which states a random walk can reach."""
    return np.isfinite(steps_to(moves(mdp, read_policy(mdp, None)).T.tocsr(), mdp.start > 0))


def _ending_at(mdp: MDP, state: int) -> MDP:
    return mdp.with_terminals([state, *np.flatnonzero(mdp.terminal).tolist()])
