"""Finding published files: in a mirror, in the cache or at their public address."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pooch

from lightning_sbr.errors import UserError

TIMEOUT = (3, 30)  # seconds to connect, and to wait for more data


class Download(NamedTuple):
    url: str
    sha256: str


def cache_folder() -> Path:
    return Path(os.environ.get("SBR_CACHE") or pooch.os_cache("lightning_sbr")).expanduser()


def fetch(data_set: str, files: Mapping[str, Download]) -> dict[str, Path]:
    """The path of each file, with its checksum verified."""
    mirror = os.environ.get("SBR_MIRROR", "")
    if mirror and "://" not in mirror:
        return _from_folder(Path(mirror).expanduser() / data_set, files)
    if mirror:
        base = f"{mirror.rstrip('/')}/{data_set}"
        files = {name: file._replace(url=f"{base}/{name}") for name, file in files.items()}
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
