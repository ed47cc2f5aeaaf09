"""A quick version of each paper, on other seeds than the commands' own."""

import numpy as np
import pytest

from sr_agents.reproductions import reproduce
from sr_agents.reproductions.russek2017 import path_of
from sr_envs import exact, make_mdp


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("momennejad2017", 10),
        ("russek2017", 25),
        ("stachenfeld2017", 1),
        ("piray2021", 5),
        ("sutton-barto", 10),
    ],
)
def test_it_agrees_with_the_paper(name, runs):
    report = reproduce(name, runs, seed=1000, workers=1, progress=False)
    assert report.agrees, str(report)
    assert report.table["agrees"].notna().sum() >= 6


def test_russeks_criterion():
    mdp = make_mdp("SRDetourMaze-v0")
    best = exact.optimal(mdp, 0.95).V
    path, passes = path_of(mdp, best)
    assert passes and len(path) == 10
    assert not path_of(mdp, np.zeros(mdp.n_states))[1]
    assert not path_of(mdp.with_walls([(4, 5)]), best)[1]
