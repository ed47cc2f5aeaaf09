"""Published results, each from the product's own agents and phases.

Each module has functions that build its experiments, open to other agents and parameters, and a
`reproduce` that runs them and compares the outcome with the paper's.
"""

from __future__ import annotations

import importlib
from typing import Any

from sr_agents.reproductions.report import Report
from sr_envs.checks import one_of, whole

NAMES = (
    "momennejad2017",
    "russek2017",
    "stachenfeld2017",
    "piray2021",
    "sutton-barto",
    "barreto2017",
)


def reproduce(name: str, runs: int | None = None, seed: int = 0, **running: Any) -> Report:
    """Reproduce one of `NAMES` on `runs` seeds from `seed` on. `running` goes to `run`."""
    module = importlib.import_module(f"{__name__}.{one_of(name, NAMES, 'paper').replace('-', '_')}")
    first, runs = whole(seed, "seed"), whole(module.RUNS if runs is None else runs, "runs", 1)
    return module.reproduce(range(first, first + runs), **running)
