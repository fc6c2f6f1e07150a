"""Settling a run's `Settings`: defaults, then the recipe, a config file and the user's options."""

import json
import re
from argparse import Action
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, is_dataclass
from enum import Enum
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import jsonargparse
import yaml

from lightning_sbr.data import DATA_SETS, Catalogue, find_data
from lightning_sbr.data.logs.tables import is_frame
from lightning_sbr.errors import UserError, suggest
from lightning_sbr.folder import read_config
from lightning_sbr.models import Model, Rerank, find_model
from lightning_sbr.recipes import default_recipe, load_recipe
from lightning_sbr.settings import NAMED, PLACEMENT, Settings, check_values, flatten, require

DEFAULTS = {"model.name": "srmgnn", "data.name": "demo", "first.name": None, "recipe": None}
GIVEN_BY_THE_RUN = {"catalogue", "first", "source", "batch_size", "seed", "shuffle", "validate"}


def resolve(options: Mapping[str, Any], arguments: Sequence[str] = ()) -> Settings:
    """Check and complete `options`, nested or with dotted keys. Command-line `arguments` win."""
    given: dict[str, Any] = DEFAULTS | flatten(options)
    parts: dict[str, tuple[str, type]] = {
        "model": find_model(given.pop("model.name")),
        "data": find_data(given.pop("data.name")),
    }
    first = given.pop("first.name")
    if issubclass(parts["model"][1], Rerank):
        parts["first"] = find_model(first or "repeatattn")
        require(not issubclass(parts["first"][1], Rerank), "first", "a model other than rerank")
    require(first is None or "first" in parts, "first", "left out, unless the model is rerank")
    recipe = str(given.pop("recipe") or default_recipe(parts["model"][0]))

    parser = _parser()
    parser.add_class_arguments(Settings, skip={*NAMED, "recipe"})
    for group, (_, kind) in parts.items():
        parser.add_class_arguments(kind, group, skip=GIVEN_BY_THE_RUN)
        for options_class in getattr(kind, "option_groups", ()):
            parser.add_class_arguments(options_class, group, as_group=False)
    for group in ("first", "model"):
        if group in parts:
            recipe_settings = load_recipe(*parts[group], recipe, parts["data"][0]).items()
            parser.set_defaults({re.sub("^model", group, k): v for k, v in recipe_settings})
    parsed = _parse(parser, given, arguments)
    plain = yaml.safe_load(parser.dump(parsed, skip_unset=False))  # just what config.yaml can hold

    for group, (name, kind) in parts.items():
        plain[group] = {"name": name, **plain.get(group, {})}
        for owner in (kind, *getattr(kind, "option_groups", ())):
            check_values(owner, plain[group], f"{group}.")
    for place in ("folder", "categories"):  # the run may be resumed from another directory
        if plain["data"].get(place):
            plain["data"][place] = str(Path(plain["data"][place]).expanduser().resolve())
    for field in fields(Settings):
        if isinstance(field.type, type) and is_dataclass(field.type):
            plain[field.name] = field.type(**plain[field.name])
    return Settings(recipe=recipe, **plain)


def make_model(
    description: Mapping[str, Any], catalogue: Catalogue, first: Mapping[str, Any] | None = None
) -> Model:
    """A model from its name and plain arguments, which become the types that it declares."""
    arguments = dict(description)
    _, kind = find_model(arguments.pop("name"))
    parser = _parser()
    parser.add_class_arguments(kind, "model", skip=GIVEN_BY_THE_RUN)
    typed = _parse(parser, flatten({"model": arguments})).as_dict().get("model", {})
    if first is not None:
        typed["first"] = make_model(first, catalogue)
    return kind(catalogue, **typed)


def combine(config: str | PathLike[str] | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options on top of a config file's. A model, data set or recipe of None is left open.

    A recipe that is a file, such as the one that `sbr tune` writes, counts as the config file.
    """
    given = {k: v for k, v in flatten(options).items() if v is not None or k not in DEFAULTS}
    if is_frame(given.get("data.name")):
        given["data.name"] = find_data(given["data.name"])[0]
    if str(given.get("recipe")).lower().endswith((".yaml", ".yml")):
        require(config is None, "config", "left out when --recipe is a file")
        config = given.pop("recipe")
    stored = {} if config is None else read_config(Path(config))
    if "recipe" in stored and given.get("recipe", stored["recipe"]) != stored["recipe"]:
        raise UserError(
            f"{config} has settled on recipe {stored['recipe']}. Leave one of them out."
        )
    for group in NAMED:  # the arguments of one mean nothing to another
        name = f"{group}.name"
        if name in given and name in stored and not _alike(group, given[name], stored[name]):
            gone = (f"{group}.", "first.") if group == "model" else f"{group}."
            stored = {k: v for k, v in stored.items() if not k.startswith(gone)}
    return stored | given


def names_in(arguments: Sequence[str]) -> list[str]:
    """The settings that a command line names.

    >>> names_in(["--model.dim", "8", "--seed=1"])
    ['model.dim', 'seed']
    """
    return [word[2:].split("=")[0] for word in arguments if word.startswith("--")]


def changes(config: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a built-in model's dotted settings that are not its recipe's, but for the seed."""
    data = config["data.name"] if config["data.name"] in DATA_SETS else "demo"
    usual = _usual(config["model.name"], config.get("first.name"), config.get("recipe"), data)
    return {
        name: value
        for name, value in config.items()
        if value != usual.get(name, value) and name != "seed" and not name.startswith(PLACEMENT)
    }


@cache
def _usual(model: str, first: str | None, recipe: str | None, data: str) -> dict[str, Any]:
    chosen = {"model.name": model, "first.name": first, "recipe": recipe, "data.name": data}
    return flatten(asdict(resolve(chosen)))


def as_yaml(settings: Settings) -> str:
    return yaml.safe_dump(asdict(settings), sort_keys=False, allow_unicode=True)


def _alike(group: str, one: Any, other: Any) -> bool:
    """Whether two names take the same arguments. A log that has moved keeps its options."""

    def spelt(name: Any) -> str:
        return find_model(name)[0] if isinstance(name, type) else str(name).lower().replace("-", "")

    if group == "data":
        with suppress(UserError):
            if find_data(one)[1].option_groups and not Path(other).exists():
                return other not in DATA_SETS
            return find_data(one)[1] is find_data(other)[1]
    return spelt(one) == spelt(other)


class _Help(jsonargparse.DefaultHelpFormatter):
    """Without a config file per group, which we refuse, and without Python's names of types."""

    def add_argument(self, action: Action) -> None:
        if action.metavar != "CONFIG":
            super().add_argument(action)

    def _get_help_string(self, action: Action) -> str:
        return re.sub(r"type: %\(type\)s, ", "", super()._get_help_string(action))


def _parser() -> jsonargparse.ArgumentParser:
    parser = jsonargparse.ArgumentParser(
        prog="sbr train",
        usage=jsonargparse.SUPPRESS,
        formatter_class=_Help,
        print_config=None,
        exit_on_error=False,
        allow_abbrev=False,
    )
    parser.add_argument("--config", action="config", help=jsonargparse.SUPPRESS)
    return parser


def _parse(
    parser: jsonargparse.ArgumentParser, given: dict[str, Any], arguments: Sequence[str] = ()
) -> jsonargparse.Namespace:
    _check_names([*given, *names_in(arguments)], parser.get_defaults().keys())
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
