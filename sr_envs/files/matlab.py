"""MATLAB's -v6 and -v7 files: their numeric, character, sparse and cell arrays.

`scipy.io.loadmat` is not used because one damaged byte can crash the interpreter in it, and it
allocates whatever a header claims. Here an array is never larger than the bytes that hold it.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from sr_envs.archive import PathLike
from sr_envs.checks import require_memory
from sr_envs.files import source
from sr_envs.files.fields import named_fields, read_fields
from sr_envs.files.request import Request
from sr_envs.model.mdp import MDP

TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
UTF8, MATRIX, COMPRESSED = 16, 14, 15
CELL, CHARACTERS, SPARSE, LAST_NUMERIC = 1, 4, 5, 15
LOGICAL, COMPLEX = 0x200, 0x800
UNREADABLE = object()  # a struct, an object or a complex array, which matters only if it is used


def read_matlab(path: PathLike, request: Request) -> MDP:
    """Build the world in a .mat file. A cell array holds one matrix for each action."""
    data = memoryview(Path(path).read_bytes())
    if data[124:128] != b"\x00\x01IM":
        raise ValueError("it is not a .mat file of version 6 or 7: save it with save(..., '-v7')")
    with source.parsing("a .mat file"):
        variables = dict(_variable(body) for kind, body in _unpacked(data[128:]) if kind == MATRIX)
    fields = named_fields(variables)
    with source.parsing("a .mat file"):
        for name, value in fields.items():
            if any(part is UNREADABLE for part in (value if isinstance(value, list) else [value])):
                raise ValueError(f"its {name} is a struct, an object or complex")
            if isinstance(value, list) and value and not isinstance(value[0], str):
                stacked = sparse.hstack([sparse.coo_array(table) for table in value])
                fields[name] = stacked.reshape((-1, value[0].shape[1]))
            elif isinstance(value, np.ndarray) and name not in ("P", "action_mask"):
                # MATLAB has no scalars or vectors, only matrices with a side of 1.
                fields[name] = value.squeeze()
    for name in {"start", "terminal"} & set(fields) - set(request.options):
        value = fields[name]
        if isinstance(value, np.ndarray) and value.dtype != bool:
            if name == "terminal" or value.size < 2 or value.max() > 1:
                raise ValueError(f"its {name} may count states from 1 or from 0: pass {name}=")
            fields[name] = value.astype(float)
    return read_fields(fields, request)


def _elements(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    while len(data) >= 8:
        kind, size = struct.unpack_from("<II", data)
        if kind >> 16:  # up to four bytes ride in the tag itself
            kind, size, begin, end = kind & 0xFFFF, kind >> 16, 4, 8
        else:
            begin, end = 8, 8 + size + (0 if kind == COMPRESSED else -size % 8)
        if begin + size > min(end, len(data)):
            raise ValueError(f"it is truncated: a part claims {size:,} bytes")
        yield kind, data[begin : begin + size]
        data = data[end:]


def _unpacked(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    total = 0
    for kind, body in _elements(data):
        if kind == COMPRESSED:
            kind, size = struct.unpack("<II", zlib.decompressobj().decompress(body[:4096], 8))
            source.within(total := total + size, source.MAX_ARRAY_BYTES, "unpacked bytes")
            require_memory(2 * size, "the unpacked file", "Save P as a sparse matrix.")
            stream = zlib.decompressobj()
            body = memoryview(stream.decompress(body, size + 16))[8:]
            if not stream.eof:
                raise ValueError("it is truncated or damaged")
        yield kind, body


def _variable(body: memoryview) -> tuple[str, Any]:
    elements = _elements(body)
    flags = struct.unpack_from("<I", next(elements)[1])[0]
    dimensions, name = next(elements)[1], bytes(next(elements)[1]).decode("latin-1")
    kind = flags & 0xFF
    if flags & COMPLEX or not (kind == CELL or CHARACTERS <= kind <= LAST_NUMERIC):
        return name, UNREADABLE
    shape = tuple(np.frombuffer(dimensions, "<u4").tolist())
    if kind == CELL:
        return name, [_variable(part)[1] if part else UNREADABLE for _, part in elements]
    if kind == CHARACTERS:
        code, part = next(elements)
        text = bytes(part).decode("utf-8" if code in (1, 2, UTF8) else "utf-16-le")
        rows = [text[row :: shape[0]].strip() for row in range(min(shape[0], len(text)))]
        return name, rows[0] if len(rows) == 1 else rows
    parts = [np.frombuffer(part, "<" + TYPES[code]) for code, part in elements]
    if kind == SPARSE:
        row, first, values = parts
        counts = np.diff(first)
        if counts.min(initial=0) < 0 or first[-1] > len(row):
            raise ValueError(f"the sparse matrix {name} is damaged")
        column = np.repeat(np.arange(len(counts)), counts)
        values = np.ones(len(column)) if flags & LOGICAL else values[: len(column)]
        return name, sparse.coo_array((values, (row[: len(column)], column)), shape=shape)
    array = parts[0].reshape(shape, order="F")
    return name, array != 0 if flags & LOGICAL else array
