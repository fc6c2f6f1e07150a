"""The models, by the names that `--model` takes."""

import inspect
import os
import sys
from importlib import import_module

from lightning_sbr.errors import UserError, suggest
from lightning_sbr.models.base import Model
from lightning_sbr.models.bprmf import BPRMF
from lightning_sbr.models.casif import CASIF
from lightning_sbr.models.dhcn import DHCN
from lightning_sbr.models.dsetrec import DSETRec
from lightning_sbr.models.fpmc import FPMC
from lightning_sbr.models.gcegnn import GCEGNN
from lightning_sbr.models.gru4rec import GRU4Rec
from lightning_sbr.models.itemknn import ItemKNN
from lightning_sbr.models.narm import NARM
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.models.pop import POP, SPOP
from lightning_sbr.models.repeatattn import RepeatAttn
from lightning_sbr.models.rerank import Rerank
from lightning_sbr.models.rules import SequentialRules
from lightning_sbr.models.srgnn import SRGNN
from lightning_sbr.models.srmgnn import SRMGNN
from lightning_sbr.models.ssgnn import SsGNN
from lightning_sbr.models.stamp import STAMP
from lightning_sbr.models.vstan import VSTAN
from lightning_sbr.settings import Settings
from lightning_sbr.sources import hash_of

__all__ = [
    "BPRMF",
    "CASIF",
    "DHCN",
    "FPMC",
    "GCEGNN",
    "MODELS",
    "NARM",
    "POP",
    "SPOP",
    "SRGNN",
    "SRMGNN",
    "STAMP",
    "VSTAN",
    "DSETRec",
    "GRU4Rec",
    "ItemKNN",
    "Model",
    "NeuralModel",
    "RepeatAttn",
    "Rerank",
    "SequentialRules",
    "SsGNN",
    "code_fingerprint",
    "find_model",
]

MODELS: dict[str, type[Model]] = {
    "srmgnn": SRMGNN,
    "ssgnn": SsGNN,
    "dsetrec": DSETRec,
    "srgnn": SRGNN,
    "gcegnn": GCEGNN,
    "casif": CASIF,
    "dhcn": DHCN,
    "narm": NARM,
    "stamp": STAMP,
    "gru4rec": GRU4Rec,
    "fpmc": FPMC,
    "bprmf": BPRMF,
    "itemknn": ItemKNN,
    "pop": POP,
    "spop": SPOP,
    "rules": SequentialRules,
    "vstan": VSTAN,
    "repeatattn": RepeatAttn,
    "rerank": Rerank,
}


def find_model(model: str | type[Model]) -> tuple[str, type[Model]]:
    """A model's name and class, from a built-in name, an import path or the class itself."""
    if isinstance(model, type):
        names = {kind: name for name, kind in MODELS.items()}
        model = names.get(model, f"{model.__module__}.{model.__qualname__}")
    model = str(model)
    if (name := model.lower().replace("-", "")) in MODELS:  # SR-GNN is srgnn
        return name, MODELS[name]
    module, _, attribute = model.replace(":", ".").rpartition(".")
    if not module or module.startswith("."):
        raise UserError(
            f"There is no model {model!r}.{suggest(model.lower(), MODELS)} Choose from "
            f"{', '.join(MODELS)}, or give your own class as module.Class."
        )
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # unlike `python`, an installed command does not look here
    try:
        members = import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"Cannot import the model {model}: {error}. Start from the folder that holds it, or "
            "add that folder to PYTHONPATH."
        ) from error
    if (kind := getattr(members, attribute, None)) is None:
        hint = suggest(attribute, dir(members))
        raise UserError(f"{module} has no top-level class {attribute!r}.{hint}")
    if not (inspect.isclass(kind) and issubclass(kind, Model)) or inspect.isabstract(kind):
        raise UserError(
            f"{model} is not a model. It must be a top-level class: a NeuralModel with `encode`, "
            "or a Model with `score`."
        )
    return f"{module}.{attribute}", kind


def code_fingerprint(settings: Settings, *, running: bool = False) -> str | None:
    """Of the user's files behind the model. A built-in one has the version instead."""
    kinds = [find_model(part["name"])[1] for part in (settings.model, settings.first) if part]
    return hash_of([kind.source_files for kind in kinds], running=running)
