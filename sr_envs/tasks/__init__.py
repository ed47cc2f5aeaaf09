"""The catalogue. Importing a module here registers its worlds."""

from sr_envs.tasks import chains, choices, islands, mazes, objects, own, revaluation

__all__ = ["chains", "choices", "islands", "mazes", "objects", "own", "revaluation"]
