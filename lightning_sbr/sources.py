"""The source of a user's model, so that runs from before and after an edit are told apart."""

import ast
import csv
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

_first_seen: dict[str, tuple[ModuleSpec | None, bytes]] = {}  # by module; a reload renews its spec


class Sources:
    """The modules that define a class, and all they import but libraries. Made with the class."""

    def __init__(self, defining: set[str]) -> None:
        self.defining = defining
        self.loaded = {name: _as_loaded(name, text) for name, text in self.on_disk().items()}

    def on_disk(self) -> dict[str, bytes]:
        waiting = [
            (name, getattr(module, "__file__", None), module.__package__)
            for name in self.defining
            if (module := sys.modules.get(name))
        ]
        own_packages = {_top(name) for name in self.defining}  # even if they are installed
        texts: dict[str, bytes] = {}
        while waiting:
            name, file, package = waiting.pop()
            # A notebook has no file, and nor has a folder without __init__.py.
            if name in texts or _top(name) == __package__ or not (file and Path(file).is_file()):
                continue
            if _top(name) in own_packages or not _in_library(Path(file)):
                texts[name] = Path(file).read_bytes()
                for imported in _imports(texts[name], package):
                    waiting += [(s.name, s.origin, s.parent) for s in _specs_on_the_way(imported)]
        return texts


def hash_of(classes: Sequence[Sources], *, running: bool) -> str | None:
    """Of what a new process would load, or with `running`, of what this one has."""
    texts = {name: text for each in classes for name, text in each.on_disk().items()}
    content = b"".join(text for _, text in sorted(texts.items()))
    if running:  # after an edit that was not reloaded it may be running either text, or both
        for each in classes:
            content += b"".join(old for name, old in each.loaded.items() if texts.get(name) != old)
    return hashlib.sha256(content).hexdigest()[:8] if content else None


def _as_loaded(name: str, on_disk: bytes) -> bytes:
    if name not in sys.modules:
        return on_disk
    spec = sys.modules[name].__spec__
    if name not in _first_seen or _first_seen[name][0] is not spec:
        _first_seen[name] = spec, on_disk
    return _first_seen[name][1]


def _in_library(file: Path) -> bool:
    return (
        not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
        or file.is_relative_to(sysconfig.get_path("stdlib"))
        or any(file in _installed_in(folder) for folder in file.parents)
    )


@cache
def _installed_in(folder: Path) -> frozenset[Path]:
    """What `pip install --target` put there. An editable install does not list its sources."""
    records = (record.read_text(encoding="utf-8") for record in folder.glob("*.dist-info/RECORD"))
    rows = (row for text in records for row in csv.reader(text.splitlines()))
    return frozenset(folder / row[0] for row in rows if row)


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
