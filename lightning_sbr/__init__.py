"""Session-based recommendation on PyTorch Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lightning_sbr.errors import UserError

if TYPE_CHECKING:
    from lightning_sbr.evaluation import evaluate
    from lightning_sbr.recommender import Recommender
    from lightning_sbr.runs import Run
    from lightning_sbr.study.comparing import compare
    from lightning_sbr.study.report import report
    from lightning_sbr.study.tuning import tune
    from lightning_sbr.training import resume, train

__all__ = [
    "Recommender",
    "Run",
    "UserError",
    "compare",
    "evaluate",
    "report",
    "resume",
    "train",
    "tune",
]
__version__ = "0.2.0"

# Importing torch takes seconds, which `sbr --help` should not have to wait for.
_HOMES = {
    "Recommender": "recommender",
    "Run": "runs",
    "compare": "study.comparing",
    "report": "study.report",
    "tune": "study.tuning",
    "evaluate": "evaluation",
    "resume": "training",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
