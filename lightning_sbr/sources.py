"""The source of a user's model, so that runs from before and after an edit are told apart."""

import ast
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from lightning_sbr.models import Model, find_model
from lightning_sbr.settings import Settings

LIBRARIES = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
_first_seen: dict[tuple[type[Model], ...], bytes] = {}


def code_fingerprint(settings: Settings) -> str | None:
    """Of the user's files behind the model. A built-in one has the version instead."""
    kinds = tuple(find_model(part["name"])[1] for part in (settings.model, settings.first) if part)
    text = b"".join(source for _, source in sorted(_sources(kinds).items()))
    # After an edit that was not reloaded, this process may be running either text.
    if (first := _first_seen.setdefault(kinds, text)) != text:
        text += first
    return hashlib.sha256(text).hexdigest()[:8] if text else None


def _sources(kinds: tuple[type[Model], ...]) -> dict[str, bytes]:
    """By module: those of the classes and their parents, and all they import but libraries."""
    defining = {each.__module__ for kind in kinds for each in kind.__mro__ if Model in each.__mro__}
    waiting = [
        (name, getattr(sys.modules[name], "__file__", None), sys.modules[name].__package__)
        for name in defining
    ]
    own_packages = {_top(name) for name in defining}  # even if they are installed
    sources: dict[str, bytes] = {}
    while waiting:
        name, file, package = waiting.pop()
        # A notebook has no file, and nor has a folder without __init__.py.
        if name in sources or _top(name) == "lightning_sbr" or not (file and Path(file).is_file()):
            continue
        if _top(name) in own_packages or not any(map(Path(file).is_relative_to, LIBRARIES)):
            sources[name] = Path(file).read_bytes()
            for imported in _imports(sources[name], package):
                waiting += [(s.name, s.origin, s.parent) for s in _specs_on_the_way(imported)]
    return sources


def _top(module: str) -> str:
    return module.partition(".")[0]


def _imports(source: bytes, package: str | None) -> Iterator[str]:
    """From the text, since what a function imports is not loaded in every process."""
    with suppress(SyntaxError, ValueError):  # a compiled module, or a broken one that nothing runs
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                with suppress(ImportError):  # more dots than packages
                    parent = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in node.names)


def _specs_on_the_way(name: str) -> Iterator[ModuleSpec]:
    """Those of a, a.b and a.b.c, as far as they are modules. None of them is imported."""
    top, *rest = name.split(".")
    with suppress(ValueError):  # a module that was made in memory
        spec = find_spec(top)
        while spec:
            yield spec
            if not (rest and spec.submodule_search_locations):
                return
            full_name = f"{spec.name}.{rest[0]}"
            if spec := PathFinder.find_spec(rest.pop(0), list(spec.submodule_search_locations)):
                spec.name = full_name
