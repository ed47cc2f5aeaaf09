"""Matplotlib pictures. Each function takes axes, or makes them, and returns them."""

from sr_agents.plotting.chains import graph, matrix, spectrum
from sr_agents.plotting.explorer import Explorer
from sr_agents.plotting.states import eigenvectors, fields, maze, trajectories, values

__all__ = [
    "Explorer",
    "eigenvectors",
    "fields",
    "graph",
    "matrix",
    "maze",
    "spectrum",
    "trajectories",
    "values",
]
