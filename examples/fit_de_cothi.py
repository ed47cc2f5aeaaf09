"""Fit the SR to people in the mazes of de Cothi et al. (2022), Current Biology 32:3676.

    python examples/fit_de_cothi.py DIR

DIR holds humans.mat and mazes.mat, from github.com/willdecothi/Predictive-maps-in-rats-and-humans.
If it also holds reference.csv (subject, alpha, gamma, log_likelihood), the results are checked
against it.

The goal never moves in this experiment, so these data check a fitting pipeline. They cannot tell
the SR from TD values with lookahead.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

from sr_agents import SRAgent, fitting
from sr_envs import MDP, exact

GOAL = 33  # The files count states from 1, in row order.
FIELD = MDP.from_layout(
    ["." * 10] * 10, rewards={GOAL: 1}, terminal=[GOAL], reward_on="departure", mask_walls=True
)
DISTANCE = np.abs(FIELD.grid.cells - FIELD.grid.cells[GOAL]).sum(axis=1)
CLOSER = DISTANCE[FIELD.P.argmax(axis=2)] < DISTANCE[:, None]
CLOSER[GOAL] = FIELD.action_mask[GOAL]
HOMING = CLOSER / CLOSER.sum(axis=1, keepdims=True)


def navigator(env, alpha, gamma):
    """The authors' model: it starts out knowing the way to the goal across the open field."""
    M = exact.successor_matrix(FIELD, gamma, HOMING)
    # Their softmax is over the neighbours' values V, and ours over r + γV.
    agent = SRAgent(env, gamma, alpha=alpha, beta=1 / gamma, initial_M=M, true_model=True)
    agent.set_rewards({GOAL: 1})
    return agent


def read(folder):
    """Return every path, as far as the goal."""
    layouts = loadmat(folder / "mazes.mat")["mazes"].ravel()
    worlds = {n: FIELD.with_walls(layout.ravel() == -1) for n, layout in enumerate(layouts, 1)}
    rows = []
    for place, path in np.ndenumerate(loadmat(folder / "humans.mat")["humans"]):
        states = [int(state) - 1 for state in path.ravel()]
        states = states[: states.index(GOAL) + 1] if GOAL in states else states
        rows += [(*(index + 1 for index in place), state) for state in states]
    table = pd.DataFrame(rows, columns=["subject", "block", "episode", "state"])
    return fitting.read_trials(table, worlds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--workers", type=int, help="processes; by default one for each core")
    arguments = parser.parse_args()

    trials = read(arguments.folder)
    model = fitting.Model(navigator, free={"alpha": (0, 1), "gamma": (0.01, 0.99)})
    fits = fitting.fit(model, trials, starts=2, workers=arguments.workers).set_index("subject")
    shown = fits[["alpha", "gamma", "log_likelihood", "converged", "at_bound"]]
    print(shown.round(4).to_string())
    print(f"Total of our fit: {fits.log_likelihood.sum():.2f} over {fits.n_choices.sum()} choices")

    if (arguments.folder / "reference.csv").exists():
        reference = pd.read_csv(arguments.folder / "reference.csv", index_col="subject")
        ours = fitting.log_likelihood(model, trials, reference)
        mismatch = (ours - reference.log_likelihood).abs().max()
        gain = (fits.log_likelihood - reference.log_likelihood).min()
        print(f"Total at the authors' parameters: {ours.sum():.2f}")
        print(f"Largest difference from their log-likelihoods: {mismatch:.1e}")
        print(f"Our fit less theirs, for the worst subject: {gain:+.4f}")
        if not (mismatch < 1e-3 and gain > -0.01):
            raise SystemExit("The results do not match reference.csv.")
    print("The goal never moves, so these data cannot tell the SR from TD values with lookahead.")


if __name__ == "__main__":
    main()
