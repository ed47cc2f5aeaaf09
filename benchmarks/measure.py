"""Timing and reporting that all benchmarks share."""

from __future__ import annotations

import time
from collections.abc import Callable


def seconds(run: Callable[[], object], repeats: int = 3) -> float:
    """Return the best wall time of `run`, which leaves out compiling and other programs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def report(what: str, ours: str, baseline: str, ratio: float, target: float | None = None) -> None:
    """Print one row of a Markdown table. `ratio` is how many times better ours is."""
    verdict = "" if target is None else f"{target:g}×, {'met' if ratio >= target else 'MISSED'}"
    print(f"| {what} | {ours} | {baseline} | {ratio:,.2f}× | {verdict} |", flush=True)
