"""A new process that makes an agent and learns."""

from __future__ import annotations

import tempfile

from benchmarks.measure import duration, printed_by, report, seconds

LEARN = (
    "import gymnasium as gym, sr_agents; sr_agents.SRAgent(gym.make('SRChain-v0')).learn(1000).V"
)


def main() -> None:
    imports = seconds(lambda: printed_by("import gymnasium, numba, scipy.sparse"), 7)
    warm = seconds(lambda: printed_by(LEARN), 7)
    baseline = f"importing gymnasium, numba and scipy.sparse {duration(imports)}"
    report("Import, make, learn: warm", duration(warm), baseline, imports / warm, 0.33)
    with tempfile.TemporaryDirectory() as empty:
        cold = seconds(lambda: printed_by(LEARN, NUMBA_CACHE_DIR=empty), 1)
    report("The first time ever, compiling", duration(cold), duration(imports), imports / cold)


if __name__ == "__main__":
    main()
