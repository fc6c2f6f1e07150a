"""From files to batches: `Sessions`, a `Split` of them, and `Prefixes` for the models."""

from os import PathLike
from pathlib import Path
from typing import Any

from lightning_sbr.data.catalogue import Catalogue
from lightning_sbr.data.demo import Demo
from lightning_sbr.data.module import SessionData
from lightning_sbr.data.prefixes import Prefixes
from lightning_sbr.data.published import Diginetica, SplitFolder, Tmall, Yoochoose64
from lightning_sbr.data.raw import DigineticaRaw, TmallRaw, Yoochoose4, Yoochoose64Raw
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError, suggest

__all__ = [
    "DATA_SETS",
    "Catalogue",
    "Demo",
    "Diginetica",
    "DigineticaRaw",
    "Prefixes",
    "SessionData",
    "Sessions",
    "Split",
    "SplitFolder",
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


def find_data(name: str | PathLike[str]) -> tuple[str, type[SessionData]]:
    """A data set's full name and its class. A folder's name is its absolute path."""
    name = str(Path(name).expanduser().absolute() if isinstance(name, PathLike) else name)
    if name in DATA_SETS:
        return name, DATA_SETS[name]
    path = Path(name).expanduser()
    if name and path.is_dir():
        return str(path.resolve()), SplitFolder
    if name.lower() in DATA_SETS:
        return find_data(name.lower())
    raise UserError(
        f"{name!r} is neither a data set nor a folder.{suggest(name, DATA_SETS)} Choose from "
        f"{', '.join(DATA_SETS)}, or name the folder that holds a prepared split."
    )


def open_data(name: str, **options: Any) -> SessionData:
    """The DataModule for a data set's name or a folder's path."""
    name, kind = find_data(name)
    return SplitFolder(name, **options) if kind is SplitFolder else kind(**options)
