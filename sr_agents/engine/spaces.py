"""Numbering the members of any discrete Gymnasium space."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from sr_envs.checks import Array
from sr_envs.model.names import Names


class Numbering:
    """Numbers a `Discrete`, `MultiDiscrete` or `MultiBinary` space, or a `Tuple` or `Dict` of them.

    Composite members are numbered in row order.
    """

    def __init__(self, space: spaces.Space[Any], what: str, names: Names | None = None) -> None:
        self.space, self.what, self.names = space, what, names
        self.starts, self.sizes = np.array(self._axes(space), np.int64).reshape(-1, 2).T
        self.size = math.prod(self.sizes.tolist())
        self.plain = self.size if isinstance(space, spaces.Discrete) and space.start == 0 else 0
        """Ints below this are their own numbers."""

    def _axes(self, space: spaces.Space[Any]) -> list[tuple[Any, Any]]:
        if isinstance(space, spaces.Discrete):
            return [(space.start, space.n)]
        if isinstance(space, spaces.MultiDiscrete):
            return list(zip(space.start.ravel(), space.nvec.ravel(), strict=True))
        if isinstance(space, spaces.MultiBinary):
            return [(0, 2)] * math.prod(space.shape)
        if isinstance(space, spaces.Tuple | spaces.Dict):
            return [axis for _, inner in _members(space) for axis in self._axes(inner)]
        raise ValueError(
            f"this agent needs a discrete {self.what} space, and {space} is continuous or "
            f"unbounded. sr_agents.sb3.DeepSF takes continuous observations"
        )

    def number(self, member: Any) -> int:
        """Return the number of one member. Our own worlds' labels and cells are members too."""
        if isinstance(member, int | np.integer) and 0 <= member < self.plain:
            return int(member)
        if self.names is not None:
            return self.names.index(member)
        numbers = self.numbers(member)
        if numbers.size != 1:
            raise ValueError(f"expected one {self.what}, not {member!r}")
        return int(numbers.item())

    def numbers(self, members: Any) -> Array:
        """Return the numbers of one member, as a 0-d array, or of a batch of them."""
        is_ints = type(members) is np.ndarray and members.dtype.kind == "i" and members.size
        if is_ints and members.min() >= 0 and members.max() < self.plain:
            return members.astype(np.int64)
        try:
            columns = np.broadcast_arrays(*_columns(self.space, members))
            if any(column.dtype.kind not in "iub" for column in columns):
                raise TypeError("not integers")
            shifted = [column - start for column, start in zip(columns, self.starts, strict=True)]
            return np.asarray(np.ravel_multi_index(shifted, self.sizes.tolist()), np.int64)
        except (TypeError, ValueError, KeyError, IndexError):
            raise ValueError(f"{self.what} {members!r} is out of range of {self.space}") from None

    def members(self, numbers: Any) -> Any:
        """Return the member with one number, or the batch with an array of them."""
        if self.plain:
            return numbers
        columns = np.unravel_index(numbers, self.sizes.tolist())
        return _assembled(
            self.space, iter(c + s for c, s in zip(columns, self.starts, strict=True))
        )


def _members(space: Any) -> list[tuple[Any, spaces.Space[Any]]]:
    return list(space.items() if isinstance(space, spaces.Dict) else enumerate(space))


def _columns(space: Any, value: Any) -> list[Array]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        if len(value) != len(space):
            raise ValueError("wrong length")
        return [column for key, inner in _members(space) for column in _columns(inner, value[key])]
    value = np.asarray(value)
    flat = value.reshape((*value.shape[: value.ndim - len(space.shape)], math.prod(space.shape)))
    return list(np.moveaxis(flat, -1, 0))


def _assembled(space: Any, columns: Any) -> Any:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = {key: _assembled(inner, columns) for key, inner in _members(space)}
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
    flat = np.stack([next(columns) for _ in range(math.prod(space.shape))], axis=-1)
    return flat.reshape((*flat.shape[:-1], *space.shape)).astype(space.dtype)[()]
