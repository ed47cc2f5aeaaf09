"""Agents' parameters: their defaults, their ranges, and the parts that hold them."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Any, TypeAlias

from sr_envs.checks import flag, number, whole
from sr_envs.compiled.part import Part, fields

Holders: TypeAlias = dict[str, list[tuple[Part, str]]]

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
UNSET = -1.0
"""What compiled code sees of a parameter in `RANGES` that is None."""


@cache
def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the defaults of all a function's parameters but the first."""
    _, *parameters = inspect.signature(function).parameters.values()
    return {
        p.name: None if p.default is UNSET or p.default is p.empty else p.default
        for p in parameters
    }


def checked(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Return an agent's parameters, in range where their names are known, and each of one type."""
    values = dict(values)
    for name, value in values.items():
        kind, default = stem(name), defaults[name]
        if kind in RANGES and not (value is None and default is None):
            values[name] = number(value, name, *RANGES[kind])
        elif kind in COUNTS:
            values[name] = whole(value, name)
        elif isinstance(default, bool):
            values[name] = flag(value, name)
        elif isinstance(default, float):
            values[name] = number(value, name)
    if values["beta"] is None:
        values["epsilon"] = 0.1 if values["epsilon"] is None else values["epsilon"]
        if values["repeat_bias"]:
            raise ValueError("repeat_bias needs softmax choices: give beta")
    elif values["epsilon"] is not None:
        raise ValueError("give epsilon, for ε-greedy choices, or beta, for softmax, but not both")
    return values


def stored(name: str, value: Any) -> Any:
    """Return a checked parameter as a part holds it."""
    return UNSET if value is None and stem(name) in RANGES else value


def holders(
    rule: Part, names: Collection[str], suffix: str = "", skip: Iterable[Part] = ()
) -> Holders:
    """Return the parts below `rule`, and their fields, that hold each numeric parameter."""
    found: Holders = {}
    for _, part, field in fields(rule, seen={*map(id, skip)}):
        if field + suffix in names and type(getattr(part, field)) in (int, float):
            found.setdefault(field + suffix, []).append((part, field))
    return found


def assign(held: Holders, changes: dict[str, Any]) -> None:
    """Put checked parameters in their parts: all of them or, after an error, none."""
    writes = []
    for name, value in changes.items():
        if name not in held:
            raise ValueError(f"{name} is fixed when the agent is made")
        value = stored(name, value)
        for part, field in held[name]:
            if type(value) is not (kind := type(getattr(part, field))):
                value = number(value, name) if kind is float else whole(value, name, -(2**62))
            writes.append((part, field, value))
    for write in writes:
        setattr(*write)


def settable(defaults: Collection[str]) -> list[str]:
    """Return the names that an agent with these parameters takes: `alpha` as well as `alpha_2`."""
    return list(dict.fromkeys([*defaults, *map(stem, defaults)]))


@cache
def stem(name: str) -> str:
    """Drop the number from a name such as a hybrid's `alpha_2`."""
    start, _, suffix = name.rpartition("_")
    return start if suffix.isdigit() else name
