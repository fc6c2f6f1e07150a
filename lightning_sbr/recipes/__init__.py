"""Named sets of settings: a YAML file per model, and networks.yaml for what networks share."""

from dataclasses import asdict
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from lightning_sbr.errors import UserError
from lightning_sbr.models import NeuralModel
from lightning_sbr.settings import flatten


@cache
def recipes_of(model: str) -> dict[str, Any]:
    """Every model has `tuned`. One without a file has its own defaults as `paper`."""
    file = files(__name__) / f"{model}.yaml"
    recipes = yaml.safe_load(file.read_bytes()) if file.is_file() else {"paper": {}}
    return {**recipes, "tuned": recipes.get("tuned", {})}


def default_recipe(model: str) -> str:
    """The first of its file."""
    return next(iter(recipes_of(model)))


def load_recipe(model: str, kind: type, recipe: str, data: str) -> dict[str, Any]:
    """A recipe's settings: the model's on top of all networks', and this data set's on top."""
    recipes, settings = recipes_of(model), {}
    if recipe not in recipes:
        raise UserError(f"{model} has no recipe {recipe!r}. Choose from: {', '.join(recipes)}.")
    layers = [recipes[recipe]]
    if issubclass(kind, NeuralModel):
        settings = flatten({"scoring": asdict(kind.default_scoring)})
        layers.insert(0, recipes_of("networks").get(recipe, {}))
    for entry in ("default", data.removesuffix("_raw")):
        for layer in layers:
            settings |= flatten(layer.get(entry, {}))
    return settings
