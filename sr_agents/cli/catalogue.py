"""`sr-gym list`."""

from __future__ import annotations

from sr_envs import WORLDS


def list_worlds() -> None:
    """Name every registered world."""
    width = max(map(len, WORLDS))
    for name, world in sorted(WORLDS.items()):
        print(f"{name:{width}}  {world.summary}")
