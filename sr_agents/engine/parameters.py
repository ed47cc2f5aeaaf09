"""The ranges of the parameters that agents share."""

from __future__ import annotations

import math
from typing import Any

from sr_envs.checks import number, whole

RANGES = {
    "gamma": (0.0, 1.0),
    "epsilon": (0.0, 1.0),
    "beta": (0.0, math.inf),
    "repeat_bias": (-math.inf, math.inf),
    "alpha": (0.0, 1.0),
    "lam": (0.0, 1.0),
    "reward_rate": (0.0, 1.0),
    "outcome_rate": (0.0, 1.0),
    "bonus": (0.0, math.inf),
    "control_cost": (1e-9, math.inf),
    "weight": (0.0, 1.0),
}
COUNTS = ("replays", "backups")
OPTIONAL = ("epsilon", "beta", "alpha", "reward_rate", "outcome_rate")
UNSET = -1.0
"""What compiled code sees of an optional parameter that is None."""


def checked(values: dict[str, Any]) -> dict[str, Any]:
    """Return an agent's parameters, with those of known names in range and of one type."""
    values = dict(values)
    for name, value in values.items():
        kind = stem(name)
        if kind in RANGES and not (value is None and kind in OPTIONAL):
            values[name] = number(value, name, *RANGES[kind])
        elif kind in COUNTS:
            values[name] = whole(value, name)
    if values["beta"] is None:
        values["epsilon"] = 0.1 if values["epsilon"] is None else values["epsilon"]
        if values["repeat_bias"]:
            raise ValueError("repeat_bias needs softmax choices: give beta")
    elif values["epsilon"] is not None:
        raise ValueError("give epsilon, for ε-greedy choices, or beta, for softmax, but not both")
    return values


def stored(name: str, value: Any) -> Any:
    """Return a checked parameter as a part holds it."""
    return UNSET if value is None and stem(name) in OPTIONAL else value


def stem(name: str) -> str:
    """Drop the number from a name such as a hybrid's `alpha_2`."""
    start, _, suffix = name.rpartition("_")
    return start if suffix.isdigit() else name
