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
