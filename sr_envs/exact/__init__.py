"""Exact answers for any `MDP`, on the same scale as every agent's."""

from sr_envs.exact.control import Optimal, optimal
from sr_envs.exact.successor import successor_matrix, values

__all__ = ["Optimal", "optimal", "successor_matrix", "values"]
