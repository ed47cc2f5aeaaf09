import numpy as np
import pytest

from sr_envs import MDP


@pytest.fixture
def notes():
    return MDP([[0, 1, 0], [0, 0, 1], [0, 0, 1]], [0, 0, 1], 0, labels=["s1", "s2", "s3"])


@pytest.fixture
def ring():
    """Make a ring that is walked forward with probability `p`, and otherwise backward."""
    from scipy import sparse

    def make(size, p=1.0):
        forward = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
        return MDP(p * forward + (1 - p) * forward.T)

    return make


@pytest.fixture
def random_world():
    """Make a world whose every action has a few random outcomes."""

    def make(seed, n_states, n_actions=1, branching=3, **options):
        rng = np.random.default_rng(seed)
        state, action, _ = np.indices((n_states, n_actions, branching)).reshape(3, -1)
        target, weight = rng.integers(n_states, size=state.size), rng.random(state.size)
        options.setdefault("rewards", rng.standard_normal((n_states, n_actions)))
        return MDP.from_outcomes(state, action, target, weight, counts=True, **options)

    return make


@pytest.fixture
def field():
    """Make a square grid with scattered walls and a goal in its last corner."""

    def make(side, walls=0.0, goal="G", **options):
        cells = np.where(np.random.default_rng(1).random((side, side)) < walls, "#", ".")
        cells[-2:, -2:] = "."
        cells[-1, -1] = goal
        return MDP.from_layout(["".join(row) for row in cells], **options)

    return make
