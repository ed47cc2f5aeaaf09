"""Arithmetic on whole rows, written so that it compiles to vector instructions."""

from __future__ import annotations

import math

import numba

from sr_envs.checks import Array
from sr_envs.compiled.jit import helper

TINY = 1e-280
"""Smaller numbers are stored as 0: below 1e-308, arithmetic on many processors is far slower."""


@helper
def flushed(x: float) -> float:
    """Return `x`, or 0 if it is tiny."""
    return 0.0 if abs(x) < TINY else x


@helper
def rate(alpha: float, visits: int) -> float:
    """Return `alpha`, or where it is unset, 1/√n on the n-th visit."""
    return alpha if alpha >= 0 else 1 / math.sqrt(visits)


@numba.njit
def blend(row: Array, keep: float, other: Array, take: float) -> None:
    """Set `row` to `keep * row + take * other`."""
    # Overlapping rows would fail the vectorised loop's check, and run one entry at a time.
    if row.ctypes.data == other.ctypes.data:
        for j in range(len(row)):
            row[j] = flushed((keep + take) * row[j])
    else:
        for j in range(len(row)):
            row[j] = flushed(keep * row[j] + take * other[j])


@numba.njit(fastmath={"reassoc"})
def dot(row: Array, other: Array) -> float:
    """Return the dot product."""
    total = 0.0
    for j in range(len(row)):
        total += row[j] * other[j]
    return total
