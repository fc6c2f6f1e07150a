"""From files to batches: `Sessions`, a `Split` of them, and `Prefixes` for the models."""

from os import PathLike
from pathlib import Path
from typing import Any

from lightning_sbr.data.catalogue import Catalogue
from lightning_sbr.data.demo import Demo
from lightning_sbr.data.logs.modules import ClickLog, SplitTables, find_parts
from lightning_sbr.data.logs.tables import Frame, is_frame, store
from lightning_sbr.data.module import SessionData
from lightning_sbr.data.pickles import holds_pickles
from lightning_sbr.data.prefixes import Prefixes
from lightning_sbr.data.published import Diginetica, SplitFolder, Tmall, Yoochoose64
from lightning_sbr.data.raw import DigineticaRaw, TmallRaw, Yoochoose4, Yoochoose64Raw
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError, suggest

__all__ = [
    "DATA_SETS",
    "Catalogue",
    "ClickLog",
    "Demo",
    "Diginetica",
    "DigineticaRaw",
    "Prefixes",
    "SessionData",
    "Sessions",
    "Split",
    "SplitFolder",
    "SplitTables",
    "Tmall",
    "TmallRaw",
    "Yoochoose4",
    "Yoochoose64",
    "Yoochoose64Raw",
    "find_data",
    "open_data",
]

DATA_SETS: dict[str, type[SessionData]] = {
    "demo": Demo,
    "diginetica": Diginetica,
    "yoochoose1_64": Yoochoose64,
    "yoochoose1_4": Yoochoose4,
    "tmall": Tmall,
    "diginetica_raw": DigineticaRaw,
    "yoochoose1_64_raw": Yoochoose64Raw,
    "tmall_raw": TmallRaw,
}


def find_data(name: str | PathLike[str] | Frame) -> tuple[str, type[SessionData]]:
    """A data set's full name and its class. That of a file or a folder is its absolute path."""
    if is_frame(name):
        name = store(name)
    name = str(Path(name).expanduser().absolute() if isinstance(name, PathLike) else name)
    if name in DATA_SETS:
        return name, DATA_SETS[name]
    path = Path(name).expanduser()
    if path.is_file():
        return str(path.absolute()), ClickLog
    if name and path.is_dir():
        if holds_pickles(path):
            return str(path.resolve()), SplitFolder
        return str(path.resolve()), SplitTables if find_parts(path)["test"] else ClickLog
    if name.lower() in DATA_SETS:
        return find_data(name.lower())
    raise UserError(
        f"{name[:200]!r} is neither a data set nor a folder or file.{suggest(name, DATA_SETS)} "
        f"Choose from {', '.join(DATA_SETS)}, or name your log or prepared split."
    )


def open_data(name: str, **options: Any) -> SessionData:
    """The DataModule for a data set's name, or for the path of a file or a folder."""
    name, kind = find_data(name)
    if name not in DATA_SETS:
        options["source"] = name
    return kind(**options)
