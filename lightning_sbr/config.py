"""Settling a run's `Settings`: defaults, then the recipe, a config file and the user's options."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields, is_dataclass
from enum import Enum
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jsonargparse
import yaml

from lightning_sbr.data import Catalogue, find_data
from lightning_sbr.errors import UserError, suggest
from lightning_sbr.models import Model, find_model
from lightning_sbr.settings import Settings, check_values

DEFAULTS = {"model.name": "srmgnn", "data.name": "demo", "recipe": "paper"}


def resolve(options: Mapping[str, Any], arguments: Sequence[str] = ()) -> Settings:
    """Check and complete `options`, nested or with dotted keys. Command-line `arguments` win."""
    given = DEFAULTS | flatten(options)
    model, model_class = find_model(given.pop("model.name"))
    data, data_class = find_data(given.pop("data.name"))
    recipe = str(given.pop("recipe"))

    parser = _parser()
    parser.add_class_arguments(Settings, skip={"model", "data", "recipe"})
    parser.add_class_arguments(model_class, "model", skip={"catalogue"})
    parser.add_class_arguments(data_class, "data", skip={"path", "batch_size", "seed", "validate"})
    parser.set_defaults(load_recipe(model, recipe, data))
    parsed = _parse(parser, given, arguments)
    plain = yaml.safe_load(parser.dump(parsed, skip_unset=False))  # just what config.yaml can hold

    plain["model"] = {"name": model, **plain.get("model", {})}
    plain["data"] = {"name": data, **plain.get("data", {})}
    check_values(model_class, plain["model"], "model.")
    check_values(data_class, plain["data"], "data.")
    if plain["data"].get("folder"):  # the run may be resumed from another directory
        plain["data"]["folder"] = str(Path(plain["data"]["folder"]).expanduser().resolve())
    for group in fields(Settings):
        if isinstance(group.type, type) and is_dataclass(group.type):
            plain[group.name] = group.type(**plain[group.name])
    return Settings(recipe=recipe, **plain)


def make_model(description: Mapping[str, Any], catalogue: Catalogue) -> Model:
    """A model from its name and plain arguments, which become the types that it declares."""
    arguments = dict(description)
    _, kind = find_model(arguments.pop("name"))
    parser = _parser()
    parser.add_class_arguments(kind, "model", skip={"catalogue"})
    parsed = _parse(parser, flatten({"model": arguments}))
    return kind(catalogue, **parsed.as_dict().get("model", {}))


def flatten(options: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys throughout; a bare model or data set is its `name`.

    >>> flatten({"model": "srgnn", "model.dim": 8, "trainer": {"devices": 2}})
    {'model.name': 'srgnn', 'model.dim': 8, 'trainer.devices': 2}
    """
    flat: dict[str, Any] = {}
    for key, value in options.items():
        if isinstance(value, Mapping) and "." not in str(key):
            flat |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            flat[f"{key}.name" if key in ("model", "data") else str(key)] = value
    return flat


def combine(config: str | PathLike[str] | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options on top of a config file's. A model, data set or recipe of None is left open."""
    stored = {} if config is None else read_config(Path(config))
    given = {k: v for k, v in flatten(options).items() if v is not None or k not in DEFAULTS}
    if "recipe" in stored and given.get("recipe", stored["recipe"]) != stored["recipe"]:
        raise UserError(
            f"{config} has settled on recipe {stored['recipe']}. Leave one of them out."
        )
    for group in ("model", "data"):  # the arguments of one mean nothing to another
        name = f"{group}.name"
        if name in given and name in stored and _spelt(given[name]) != _spelt(stored[name]):
            stored = {k: v for k, v in stored.items() if not k.startswith(f"{group}.")}
    return stored | given


def recipes_of(model: str) -> dict[str, Any]:
    """A model without a recipe file has just `paper`: its own defaults."""
    file = files("lightning_sbr") / "recipes" / f"{model}.yaml"
    return yaml.safe_load(file.read_bytes()) if file.is_file() else {DEFAULTS["recipe"]: {}}


def load_recipe(model: str, recipe: str, data: str) -> dict[str, Any]:
    """A recipe's general settings, with those for this data set on top."""
    recipes = recipes_of(model)
    if recipe not in recipes:
        raise UserError(f"{model} has no recipe {recipe!r}. Choose from: {', '.join(recipes)}.")
    return flatten(recipes[recipe].get("default", {})) | flatten(
        recipes[recipe].get(data.removesuffix("_raw"), {})
    )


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


def _spelt(name: Any) -> str:
    return find_model(name)[0] if isinstance(name, type) else str(name).lower().replace("-", "")


def _parser() -> jsonargparse.ArgumentParser:
    parser = jsonargparse.ArgumentParser(
        prog="sbr train", usage=jsonargparse.SUPPRESS, exit_on_error=False, allow_abbrev=False
    )
    parser.add_argument("--config", action="config", help=jsonargparse.SUPPRESS)
    return parser


def _parse(
    parser: jsonargparse.ArgumentParser, given: dict[str, Any], arguments: Sequence[str] = ()
) -> jsonargparse.Namespace:
    typed = [word[2:].split("=")[0] for word in arguments if word.startswith("--")]
    _check_names([*given, *typed], parser.get_defaults().keys())
    text = json.dumps(
        given, default=lambda value: value.name if isinstance(value, Enum) else str(value)
    )
    try:
        return parser.parse_args([f"--config={text}", *arguments])
    except jsonargparse.ArgumentError as error:
        raise UserError(f"Bad setting. {error}") from error


def _check_names(names: Sequence[str], known: Iterator[str]) -> None:
    options = [f"--{name}" for name in (*known, "help", "out", "resume", "recipe")]
    for name in names:
        if f"--{name}" not in options:
            nested = [option for option in options if option.endswith(f".{name}")]
            hint = suggest(nested[0] if nested else f"--{name}", options)
            raise UserError(
                f"There is no option --{name}.{hint} `sbr train --model MODEL --help` lists them."
            )
