"""Prepared splits, kept under a key that changes whenever their files do."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import pooch

from lightning_sbr.data.download import cache_folder
from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError
from lightning_sbr.files import load_tensors, save_tensors

VERSION = 1  # raise it when a reader's output, or `Split.state`, changes


def cached(read: Callable[[Mapping[str, Path]], Split], files: Mapping[str, Path]) -> Split:
    """`read(files)`, from the cache if those very contents have been read before."""
    contents = {name: pooch.file_hash(str(path)) for name, path in files.items()}
    key = hashlib.sha256(repr((VERSION, read.__qualname__, contents)).encode()).hexdigest()
    path = cache_folder() / "prepared" / f"{key[:32]}.pt"
    with suppress(OSError, UserError):  # absent or damaged: prepare it again
        return Split.from_state(load_tensors(path))
    split = read(files)
    with suppress(OSError):  # a read-only cache only costs time
        save_tensors(split.state(), path)
    return split
