"""Giving every agent its best settings before they are compared."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sr_agents.experiments.experiment import Experiment, parameter_names, read_agents, settings_of
from sr_agents.experiments.runner import run
from sr_envs.checks import one_of, whole

HIGHER_IS_BETTER = {
    **dict.fromkeys(("return", "reward", "revaluation", "choice", "recovered"), True),
    **dict.fromkeys(("regret", "V_error", "M_error", "recovery"), False),
}


def tune(
    experiment: Experiment,
    grid: Mapping[str, list[Any]],
    measure: str = "regret",
    seeds: int = 5,
    **running: Any,
) -> Experiment:
    """Return `experiment` with each agent at the point of `grid` that does best on `measure`.

    The measure is averaged over all conditions and probes of a pilot on `seeds` seeds that the
    experiment does not use. `running` goes to `run`.
    """
    sign = 1 if HIGHER_IS_BETTER[one_of(measure, HIGHER_IS_BETTER, "measure")] else -1
    first = max(experiment.seed_list()) + 1
    agents = read_agents(experiment.agents)
    for name in grid:
        one_of(
            name, sorted(set().union(*(parameter_names(*a) for a in agents.values()))), "parameter"
        )
    rivals = {
        label: {f"{label} at {s}": (kind, own | s) for s in settings_of(kind, own, grid)}
        for label, (kind, own) in agents.items()
    }
    contested = {
        k: v for entries in rivals.values() if len(entries) > 1 for k, v in entries.items()
    }
    if not contested:
        return experiment
    pilot = replace(
        experiment, agents=contested, seeds=range(first, first + whole(seeds, "seeds", 1))
    )
    takes = set().union(*(parameter_names(*entry) for entry in contested.values()))
    pilot = replace(pilot, parameters={k: v for k, v in pilot.parameters.items() if k in takes})
    table = run(pilot, **running)
    one_of(measure, table["measure"].unique(), "measure of this experiment")
    scores = sign * table[table["measure"] == measure].groupby("agent")["value"].mean()
    best = {
        label: entries[max(entries, key=lambda name: scores.get(name, -math.inf))]
        for label, entries in rivals.items()
    }
    return replace(experiment, agents=best)
