"""Worlds in files: users' tables, edge lists, arrays and mazes, and our own saved format."""

from sr_envs.files.native import write
from sr_envs.files.reader import read

__all__ = ["read", "write"]
