"""The splits that the papers' tables use, and users' folders in the same layout."""

from pathlib import Path
from typing import Any, ClassVar

from lightning_sbr.data.cache import cached
from lightning_sbr.data.download import Download, fetch
from lightning_sbr.data.module import SessionData
from lightning_sbr.data.pickles import CATEGORIES, EXPANDED_TRAIN, TEST, TRAIN, read_split
from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError

GITHUB = "https://raw.githubusercontent.com"
GCE_GNN = f"{GITHUB}/CCIIPLab/GCE-GNN/212575302e42d64b8cf0b9ffe1b71b0db398d5be/datasets"
CM_HGNN = f"{GITHUB}/yangbo1973/CM-HGNN/90aae141b57c493201d83ae32f0ddd22fb51471a/datasets"
CLTAR_GNN = f"{GITHUB}/sweetsweethansomeson/CLTAR-GNN/0f128f22246fa0960d2284480b1a728508858d44"
CODE2 = f"{GITHUB}/Typejunjie/code2/c0a777e3117dde4bc822c2a743f0ed0d25f3e479"


class PublishedSplit(SessionData):
    name: str  # its folder in the cache and in a mirror
    files: ClassVar[dict[str, Download]]

    def load(self) -> Split:
        return cached(read_split, fetch(self.name, self.files))


class Diginetica(PublishedSplit):
    """DIGINETICA's shop log from the CIKM Cup 2016; the last seven days are the test set."""

    name = "diginetica"
    published_counts: ClassVar = {
        "train_examples": 719_470,
        "test_examples": 60_858,
        "items": 43_097,
    }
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


class Yoochoose64(PublishedSplit):
    """The latest 1/64 of YOOCHOOSE's log from the RecSys Challenge 2015; its last day is tested."""

    name = "yoochoose1_64"
    published_counts: ClassVar = {
        "train_examples": 369_859,
        "test_examples": 55_898,
        "items": 37_483,
    }
    files: ClassVar = {
        TRAIN: Download(
            f"{CLTAR_GNN}/datasets/yoochoose1_64/{TRAIN}",
            "41408f34a4dcfcd406e034fa14e4b2b583d66fedb1b85d1257645797b94988ae",
        ),
        TEST: Download(
            f"{CLTAR_GNN}/datasets/yoochoose1_64/{TEST}",
            "3006ec5cb4b695261efd7b2c5780586b0a5e95e948013e356de8fe45188b6375",
        ),
        CATEGORIES: Download(
            f"{CODE2}/datasets/yoochoose1_64/{CATEGORIES}",
            "a3f2e776b2570cd09ee58ba5f24749d27b6077648e6cce314afa4ef846b6ea07",
        ),
    }


class Tmall(PublishedSplit):
    """Alibaba's log from IJCAI-15; the longest sessions of its last day are the test set."""

    name = "tmall"
    published_counts: ClassVar = {
        "train_examples": 351_268,
        "test_examples": 25_898,
        "items": 40_727,
    }
    files: ClassVar = {
        TRAIN: Download(
            f"{GCE_GNN}/Tmall/{TRAIN}",
            "40219a3222bc575e7061bd665c6dcaa4af3c37a8f8975868689ae0375b765d9c",
        ),
        TEST: Download(
            f"{GCE_GNN}/Tmall/{TEST}",
            "7813a743324943488c37efa35b511ec649dfcd7697f28f33dcb3d18420d3da5d",
        ),
        CATEGORIES: Download(
            f"{CM_HGNN}/Tmall/{CATEGORIES}",
            "8bb2f09d1b3bc81a64cb610eb10dfd030398bc3228266ddd2f6a685d41cba3e0",
        ),
    }


class SplitFolder(SessionData):
    """A folder that holds all_train_seq.txt, test.txt and, optionally, category.txt."""

    def __init__(self, source: str | Path, **options: Any) -> None:
        super().__init__(**options)
        self.path = Path(source)

    def load(self) -> Split:
        only_expanded = (self.path / EXPANDED_TRAIN).is_file() and not (self.path / TRAIN).exists()
        train = EXPANDED_TRAIN if only_expanded else TRAIN
        paths = {name: self.path / name for name in (train, TEST, CATEGORIES)}
        files = {name: path for name, path in paths.items() if path.is_file()}
        if missing := [name for name in (train, TEST) if name not in files]:
            raise UserError(
                f"{self.path} has no {' and no '.join(missing)}. A prepared split is a folder with "
                f"{TRAIN}, {TEST} and, optionally, {CATEGORIES}."
            )
        return cached(read_split, files)
