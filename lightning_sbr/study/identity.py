"""What makes two runs the same experiment."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from lightning_sbr.settings import PLACEMENT, Settings, flatten

DEFAULTS = flatten(asdict(Settings(model={}, data={}, recipe="")))


def identity(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide a result. Those that a stored config predates had their defaults."""
    return {
        name: value
        for name, value in (DEFAULTS | dict(config)).items()
        if name == "data.name" or not name.startswith(PLACEMENT)
    }


def name_with(name: str, settings: Mapping[str, Any]) -> str:
    """A row's name.

    >>> name_with("srgnn", {"model.dim": 64, "loss.name": "bpr"})
    'srgnn dim=64 loss.name=bpr'
    """
    return " ".join([name, *(f"{k.removeprefix('model.')}={v}" for k, v in settings.items())])
