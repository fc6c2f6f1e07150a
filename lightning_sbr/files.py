"""Writing files so that a kill never leaves half of one, and reading them without running code."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pooch
import yaml

from lightning_sbr.errors import UserError


def cache_folder() -> Path:
    return Path(os.environ.get("SBR_CACHE") or pooch.os_cache("lightning_sbr")).expanduser()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(text: str, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(content: dict[str, Any], path: Path) -> None:
    write_text(json.dumps(content, indent=2) + "\n", path)


def checked(content: dict[str, Any], path: Path, newest: int) -> dict[str, Any]:
    if not isinstance(content, dict) or "format" not in content:
        raise UserError(f"{path} was not written by lightning_sbr.")
    if content["format"] not in range(1, newest + 1):
        raise UserError(
            f"{path} has format {content['format']}, and this version reads up to {newest}. "
            "Upgrade lightning_sbr."
        )
    return content


def read_json(path: Path, newest: int) -> dict[str, Any]:
    try:
        return checked(json.loads(path.read_bytes()), path, newest)
    except (json.JSONDecodeError, UnicodeError) as error:
        raise UserError(f"{path} is damaged: {error}") from error


def read_yaml(path: Path, expected: str) -> dict[str, Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # ten times as fast, where it is built
    try:
        content = yaml.load(path.expanduser().read_bytes(), loader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold {expected}.")
    return content


def save_tensors(content: dict[str, Any], path: Path) -> None:
    import torch  # noqa: PLC0415  (reports use this module, and should not wait for torch)

    with atomic(path) as scratch, scratch.open("wb") as file:
        torch.save(content, file)


def load_tensors(path: Path) -> dict[str, Any]:
    """Read tensors and plain containers onto the CPU, and refuse everything else."""
    import torch  # noqa: PLC0415

    with path.open("rb") as file:
        try:
            return dict(torch.load(file, map_location="cpu", weights_only=True))
        except Exception as error:  # a damaged archive can raise nearly anything
            raise UserError(
                f"{path} is damaged or holds more than tensors and plain values, so it was not "
                "loaded. Restore it from a copy."
            ) from error


def write_spreadsheet(table: pl.DataFrame, path: Path) -> None:
    """CSV or TSV, with an apostrophe before any text that a spreadsheet would run as a formula."""
    formula = r"^([=+\-@\t\r])"
    table = table.with_columns(pl.col(pl.String).str.replace(formula, "'${1}"))
    table.columns = [re.sub(formula, r"'\1", name) for name in table.columns]
    with atomic(path) as scratch, scratch.open("wb") as file:
        table.write_csv(file, separator="\t" if path.suffix.lower() == ".tsv" else ",")
