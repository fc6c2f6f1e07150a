"""The splits that the papers' tables use, and users' folders in the same layout."""

from pathlib import Path
from typing import Any, ClassVar

from lightning_sbr.data.cache import cached
from lightning_sbr.data.download import Download, fetch
from lightning_sbr.data.module import SessionData
from lightning_sbr.data.pickles import CATEGORIES, TEST, TRAIN, read_split
from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError

GITHUB = "https://raw.githubusercontent.com"
GCE_GNN = f"{GITHUB}/CCIIPLab/GCE-GNN/212575302e42d64b8cf0b9ffe1b71b0db398d5be/datasets"
CM_HGNN = f"{GITHUB}/yangbo1973/CM-HGNN/90aae141b57c493201d83ae32f0ddd22fb51471a/datasets"


class PublishedSplit(SessionData):
    name: str  # its folder in the cache and in a mirror
    files: ClassVar[dict[str, Download]]

    def load(self) -> Split:
        return cached(read_split, fetch(self.name, self.files))


class Diginetica(PublishedSplit):
    """DIGINETICA's shop log from the CIKM Cup 2016; the last seven days are the test set."""

    name = "diginetica"
    drops_unseen_items = True
    files: ClassVar = {
        TRAIN: Download(
            f"{GCE_GNN}/diginetica/{TRAIN}",
            "55694865221c682aaa9df6cd5a4ddccff5de902334df5605c5767ee464e11365",
        ),
        TEST: Download(
            f"{GCE_GNN}/diginetica/{TEST}",
            "b2b81f9cb22feb2174feeb3e678b9de5e41ff1653bf23cdaf9046e5404f002ff",
        ),
        CATEGORIES: Download(
            f"{CM_HGNN}/diginetica/{CATEGORIES}",
            "b070892cd70cbce3e1ca934d52f321bf841f955221cb0c77f6ceb78444db4e7c",
        ),
    }


class SplitFolder(SessionData):
    """A folder that holds all_train_seq.txt, test.txt and, optionally, category.txt."""

    def __init__(self, path: str | Path, **options: Any) -> None:
        super().__init__(**options)
        self.path = Path(path)

    def load(self) -> Split:
        paths = {name: self.path / name for name in (TRAIN, TEST, CATEGORIES)}
        files = {name: path for name, path in paths.items() if path.is_file()}
        if missing := [name for name in (TRAIN, TEST) if name not in files]:
            raise UserError(
                f"{self.path} has no {' and no '.join(missing)}. A prepared split is a folder with "
                f"{TRAIN}, {TEST} and, optionally, {CATEGORIES}."
            )
        return cached(read_split, files)
