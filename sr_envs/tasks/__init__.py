"""The catalogue. Importing a module here registers its worlds."""

from sr_envs.tasks import chains, choices, mazes, own

__all__ = ["chains", "choices", "mazes", "own"]
