"""Prepared splits, kept under a key that changes whenever their files do."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError
from lightning_sbr.files import cache_folder, load_tensors, save_tensors

VERSION = 4  # raise it when a reader's output, or `Split.state`, changes
HASHED_BYTES = 1 << 24  # hashing all of a large file would take longer than loading its split


def cached(
    read: Callable[[Mapping[str, Path]], Split], files: Mapping[str, Path], settings: object = None
) -> Split:
    """`read(files)`, from the cache unless a file, or the `settings` behind `read`, changed."""
    marks = {name: _mark(path) for name, path in files.items()}
    key = hashlib.sha256(repr((VERSION, read.__qualname__, settings, marks)).encode()).hexdigest()
    path = cache_folder() / "prepared" / f"{key[:32]}.pt"
    with suppress(OSError, UserError):  # absent or damaged: prepare it again
        return Split.from_state(load_tensors(path))
    split = read(files)
    with suppress(OSError):  # a read-only cache only costs time
        save_tensors(split.state(), path)
    return split


def _mark(path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.sha256(file.read(HASHED_BYTES)).hexdigest()
    status = path.stat()
    return (
        digest
        if status.st_size <= HASHED_BYTES
        else f"{digest} {status.st_size} {status.st_mtime_ns}"
    )
