"""Settling a run's `Settings`: defaults, then the recipe, a config file and the user's options."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields, is_dataclass
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jsonargparse
import yaml

from lightning_sbr.data import find_data
from lightning_sbr.errors import UserError, suggest
from lightning_sbr.models import find_model
from lightning_sbr.settings import Settings

DEFAULTS = {"model.name": "srmgnn", "data.name": "demo", "recipe": "paper"}


def resolve(options: Mapping[str, Any], arguments: Sequence[str] = ()) -> Settings:
    """Check and complete `options`, nested or with dotted keys. Command-line `arguments` win."""
    given = DEFAULTS | flatten(options)
    model, model_class = find_model(given.pop("model.name"))
    data, data_class = find_data(str(given.pop("data.name")))
    recipe = str(given.pop("recipe"))

    parser = jsonargparse.ArgumentParser(
        prog="sbr train", usage=jsonargparse.SUPPRESS, exit_on_error=False, allow_abbrev=False
    )
    parser.add_class_arguments(Settings, skip={"model", "data", "recipe"})
    parser.add_class_arguments(model_class, "model", skip={"catalogue"})
    parser.add_class_arguments(data_class, "data", skip={"path", "batch_size", "seed", "validate"})
    known = parser.get_defaults().keys()
    _check_names(
        [*given, *(word[2:].split("=")[0] for word in arguments if word[:2] == "--")], known
    )
    try:
        parser.set_defaults(flatten(load_recipe(model, recipe, data)))
        parsed = parser.parse_args(list(arguments), parser.parse_object(given)).as_dict()
    except jsonargparse.ArgumentError as error:
        raise UserError(f"Bad setting. {error}") from error

    parsed["model"] = {"name": model, **parsed.get("model", {})}
    parsed["data"] = {"name": data, **parsed.get("data", {})}
    for group in fields(Settings):
        if isinstance(group.type, type) and is_dataclass(group.type):
            parsed[group.name] = group.type(**parsed[group.name])
    return Settings(recipe=recipe, **parsed)


def flatten(options: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys throughout; a bare model or data set is its `name`.

    >>> flatten({"model": "srgnn", "model.dim": 8, "trainer": {"devices": 2}})
    {'model.name': 'srgnn', 'model.dim': 8, 'trainer.devices': 2}
    """

    def leaves(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in tree.items():
            path = f"{prefix}{key}"
            if isinstance(value, Mapping):
                yield from leaves(value, f"{path}.")
            else:
                yield (f"{path}.name" if path in ("model", "data") else path), value

    return dict(leaves(options, ""))


def combine(config: str | PathLike[str] | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options on top of those in a config file."""
    stored, options = ({} if config is None else read_config(Path(config))), flatten(options)
    return stored | {
        key: value for key, value in options.items() if key not in DEFAULTS or value is not None
    }


def load_recipe(model: str, recipe: str, data: str) -> dict[str, Any]:
    """A recipe's general settings, with those for this data set on top."""
    file = files("lightning_sbr") / "recipes" / f"{model}.yaml"
    recipes = yaml.safe_load(file.read_bytes()) if file.is_file() else {DEFAULTS["recipe"]: {}}
    if recipe not in recipes:
        raise UserError(f"{model} has no recipe {recipe!r}. Choose from: {', '.join(recipes)}.")
    return flatten(recipes[recipe].get("default", {})) | flatten(recipes[recipe].get(data, {}))


def read_config(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise UserError(
            f"{path} must hold settings as `name: value` lines, like a run's config.yaml."
        )
    return flatten(content)


def as_yaml(settings: Settings) -> str:
    return yaml.safe_dump(asdict(settings), sort_keys=False, allow_unicode=True)


def _check_names(names: Sequence[str], known: Iterator[str]) -> None:
    options = [f"--{name}" for name in (*known, "help", "out", "config", "resume", "recipe")]
    for name in names:
        if f"--{name}" not in options:
            nested = [option for option in options if option.endswith(f".{name}")]
            hint = suggest(nested[0] if nested else f"--{name}", options)
            raise UserError(
                f"There is no option --{name}.{hint} `sbr train --model MODEL --help` lists them."
            )
