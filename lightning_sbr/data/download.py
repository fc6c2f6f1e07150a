"""Finding published files: in a mirror, in the cache or at their public address."""

import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import pooch

from lightning_sbr.errors import UserError
from lightning_sbr.files import cache_folder

TIMEOUT = (3, 30)  # seconds to connect, and to wait for more data


class Download(NamedTuple):
    url: str
    sha256: str


def fetch(data_set: str, files: Mapping[str, Download]) -> dict[str, Path]:
    """The path of each file, with its checksum verified."""
    mirror = _mirror(data_set)
    if isinstance(mirror, Path):
        return _from_folder(mirror, files)
    if mirror:
        files = {name: file._replace(url=f"{mirror}/{name}") for name, file in files.items()}
    folder = cache_folder() / data_set
    folder.mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        try:
            # pooch downloads beside the target, and renames the file once its checksum is right.
            download = pooch.HTTPDownloader(timeout=TIMEOUT)
            pooch.retrieve(file.url, file.sha256, name, folder, downloader=download)
        except (OSError, ValueError) as error:
            # Every error of `requests` is an OSError; pooch's ValueError is the checksum.
            cause = type(error).__name__ if isinstance(error, OSError) else "wrong checksum"
            if (folder / name).exists():
                cause += "; the copy that is there has the wrong checksum"
            raise UserError(
                f"Could not download {name} of {data_set} ({cause}). Try again, or get these files "
                f"and put them in {folder}:\n{_listing(files)}\n"
                f"SBR_MIRROR can also name a folder or URL that holds {data_set}/<file>."
            ) from error
    return {name: folder / name for name in files}


def mirrored(data_set: str, names: Iterable[str]) -> Path | None:
    """The mirror's folder for a data set, if it is on this machine and has these files."""
    mirror = _mirror(data_set)
    if isinstance(mirror, Path) and all((mirror / name).is_file() for name in names):
        return mirror
    return None


def unpack(url: str, member: str, folder: Path) -> None:
    """Download a 7z archive and keep one of its files. The archive's own CRCs guard the content."""
    import py7zr  # noqa: PLC0415  (rarely needed)

    if mirror := _mirror(folder.name):  # a machine with a mirror is not to reach outside
        url = f"{mirror}/{url.rpartition('/')[2]}"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            if isinstance(mirror, Path):
                archive = Path(url)
            else:
                archive = Path(scratch, "archive.7z")
                print(f"Downloading {url} ...", file=sys.stderr)
                pooch.HTTPDownloader(timeout=TIMEOUT)(url, str(archive), None)
            with py7zr.SevenZipFile(archive) as packed:
                packed.extract(scratch, [member])
            Path(scratch, member).replace(folder / member)
        except Exception as error:  # a damaged archive can raise nearly anything
            raise UserError(
                f"Could not get {member} from {url} ({type(error).__name__})."
            ) from error


def _mirror(data_set: str) -> Path | str | None:
    mirror = os.environ.get("SBR_MIRROR")
    if mirror and "://" in mirror:
        return f"{mirror.rstrip('/')}/{data_set}"
    return Path(mirror).expanduser() / data_set if mirror else None


def _from_folder(folder: Path, files: Mapping[str, Download]) -> dict[str, Path]:
    for name, file in files.items():
        path = folder / name
        if not path.is_file() or pooch.file_hash(str(path)) != file.sha256:
            cause = "has the wrong checksum" if path.is_file() else "is missing"
            raise UserError(
                f"{path} {cause}. Unset SBR_MIRROR, or put these files in {folder}:\n"
                + _listing(files)
            )
    return {name: folder / name for name in files}


def _listing(files: Mapping[str, Download]) -> str:
    return "\n".join(f"  {name}  {file.url}" for name, file in files.items())
