"""What the runner adds to the runs themselves, and what a second core gives."""

from __future__ import annotations

import tempfile

import gymnasium as gym

from benchmarks.measure import duration, report, seconds
from sr_agents import SRAgent
from sr_agents.experiments import Experiment, Probe, Train, run

RUNS, STEPS = 1000, 100_000


def plain_loop() -> None:
    """The same runs, with nothing measured and nothing kept."""
    for seed in range(RUNS):
        SRAgent(gym.make("SRFourRooms-v0"), seed=seed).learn(STEPS)


def main() -> None:
    experiment = Experiment("SRFourRooms-v0", [Train(STEPS), Probe()], seeds=RUNS)

    def to_a_folder() -> None:
        with tempfile.TemporaryDirectory() as folder:
            run(experiment, folder, workers=1, progress=False)

    plain = seconds(plain_loop, 2)
    one, two = (seconds(lambda n=n: run(experiment, workers=n, progress=False), 2) for n in (1, 2))
    what = f"{RUNS:,} runs of {STEPS:,} steps, each probed for regret"
    report(what, duration(one), f"a plain loop {duration(plain)}", plain / one, 0.83)
    kept = seconds(to_a_folder, 2)
    report(
        "The same, kept in a folder with figures",
        duration(kept),
        duration(plain),
        plain / kept,
        0.83,
    )
    report(
        "The same on two workers, already started",
        duration(two),
        f"one {duration(one)}",
        one / two,
        1.7,
    )


if __name__ == "__main__":
    main()
