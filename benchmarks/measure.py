"""Timing and reporting that all benchmarks share."""

from __future__ import annotations

import os
import subprocess
import sys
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


def rate(per_second: float) -> str:
    """Format steps a second."""
    return f"{per_second / 1e6:.3g}M/s" if per_second >= 999_500 else f"{per_second / 1e3:.3g}k/s"


def duration(seconds: float) -> str:
    """Format a time."""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def printed_by(code: str, **variables: str) -> list[float]:
    """Run `code` in a new process, and return the numbers that it prints."""
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    return [float(word) for word in result.stdout.split()]
