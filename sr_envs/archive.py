"""The container of our own files: a JSON header and NumPy arrays in one .npz, with no pickle."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from sr_envs.checks import Array, require_memory

PathLike: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on disk."""
    target = Path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_archive(
    path: PathLike, kind: str, version: int, header: dict[str, Any], arrays: dict[str, Array]
) -> None:
    """Write `header`, which JSON must be able to hold, and `arrays`, atomically."""
    header = json.loads(json.dumps({"format": f"sr-gym {kind}", "version": version, **header}))
    header["digest"] = _digest(header, arrays)
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, header=text, **arrays)  # type: ignore[arg-type]


def read_archive(
    path: PathLike, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Read what `write_archive` wrote, refusing other, damaged and newer files."""
    arrays = read_npz(path)
    try:
        header = json.loads(arrays.pop("header").tobytes())
        found = header["format"]
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path} is not an sr-gym {kind} file") from None
    if found != f"sr-gym {kind}":
        raise ValueError(f"{path} is not an sr-gym {kind} file: its format is {found!r}")
    if header.get("version") not in range(1, version + 1):
        raise ValueError(
            f"{path} has format version {header.get('version')}, and this sr-gym reads up to "
            f"version {version}: upgrade sr-gym"
        )
    if header.pop("digest", None) != _digest(header, arrays):
        raise ValueError(f"{path} is damaged: it has changed since it was saved")
    return header, arrays


def read_npz(path: PathLike) -> dict[str, Array]:
    """Read every array of an .npz, refusing pickles and sizes that would not fit in memory."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                size = sum(member.file_size for member in members)
                require_memory(size, f"the arrays in {path}", "Use a larger machine.")
                return {
                    member.filename.removesuffix(".npy"): read_npy(
                        archive.open(member), member.file_size
                    )
                    for member in members
                }
        except (
            zipfile.BadZipFile,
            zlib.error,
            tokenize.TokenError,
            EOFError,
            OSError,
            RuntimeError,
            ValueError,
        ) as error:
            raise ValueError(
                f"{path} is truncated or damaged, or is not an archive of arrays: {error}"
            ) from None


def read_npy(file: IO[bytes], n_bytes: int) -> Array:
    """Read one array from a stream of `n_bytes`, whatever size its header claims."""
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > n_bytes:
        raise ValueError(f"its header claims shape {shape}, but it holds only {n_bytes} bytes")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _digest(header: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
