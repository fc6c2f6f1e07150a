import hashlib
import json
import os
import pickle
import random
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from lightning_sbr import UserError
from lightning_sbr.data import Diginetica, SplitFolder, pickles
from lightning_sbr.data.batches import Batches
from lightning_sbr.data.download import Download
from lightning_sbr.files import atomic

TRAIN, TEST = [[10, 20, 30], [20, 10]], [[30, 20, 10], [10, 40]]
real_data = pytest.mark.skipif("SBR_MIRROR" not in os.environ, reason="SBR_MIRROR is not set")


def examples(split):
    """The test examples in the user's ids."""
    (batch,) = Batches(split.test, 10**9)
    ids = list(map(int, split.catalogue.ids))
    prefixes = batch.prefixes.items.split(batch.prefixes.lengths.tolist())
    return sorted(
        ([ids[item] for item in prefix.tolist()], ids[target])
        for prefix, target in zip(prefixes, batch.targets.tolist(), strict=True)
    )


def test_items_and_categories_are_renumbered(write_split):
    split = SplitFolder(write_split(TRAIN, TEST, {10: 900, 20: 7, 30: 900, 50: 7})).split
    assert split.catalogue.ids == ["10", "20", "30", "40", "50"]
    assert split.catalogue.categories.tolist() == [0, 1, 0, 2, 1]  # 40 is not listed
    assert split.train.items.tolist() == [0, 1, 2, 1, 0]
    assert split.train.categories.tolist() == [0, 1, 0, 1, 0]
    assert split.test.lengths.tolist() == [3, 2]
    assert split.summary()["test_targets_unseen_in_training"] == 1


@pytest.mark.parametrize("seed", range(10))
def test_expanded_examples_are_scored_exactly_as_given(write_split, seed):
    draw = random.Random(seed)
    given = [
        (draw.choices([10, 20], k=draw.randint(1, 3)), draw.choice([10, 20])) for _ in range(200)
    ]
    folder = write_split(TRAIN, TEST)
    (folder / "test.txt").write_bytes(pickle.dumps(tuple(zip(*given, strict=True))))
    assert examples(SplitFolder(folder).split) == sorted(given)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("trap",)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("all_train_seq.txt", pickle.dumps([Trap()]), "asks to run code"),
        ("all_train_seq.txt", b"", "must be a Python pickle"),
        ("all_train_seq.txt", b"1,2,3\n4,5\n", "must be a Python pickle"),
        ("all_train_seq.txt", pickle.dumps(TRAIN)[:-5], "truncated"),
        ("all_train_seq.txt", pickle.dumps([[1, 2.5]]), "found 2.5"),
        ("all_train_seq.txt", pickle.dumps([[1, "a"]]), "found 'a'"),
        ("all_train_seq.txt", pickle.dumps([[1, 2**70]]), "all_train_seq.txt"),
        ("all_train_seq.txt", pickle.dumps([1, 2]), "not every session is a list"),
        ("all_train_seq.txt", pickle.dumps([[[1]], [2]]), "found list"),
        ("all_train_seq.txt", pickle.dumps([[1] * 20_000] * 20_000), "limit"),
        ("all_train_seq.txt", pickle.dumps([[10], [20]]), "training data has no examples"),
        ("test.txt", pickle.dumps([[1, 2], [3, 4]]), "not every session is a list"),
        ("test.txt", pickle.dumps(([[1], [2]], [1])), "2 prefixes and 1 targets"),
        ("test.txt", pickle.dumps(([[]], [1])), "empty"),
        ("test.txt", pickle.dumps(([], [])), "test data has no examples"),
        ("category.txt", pickle.dumps([1, 2]), "where a dict belongs"),
        ("category.txt", pickle.dumps({10: None}), "neither"),
        ("category.txt", pickle.dumps({999: 1}), "none of the items"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_nothing_in_it_runs(write_split, file, content, message):
    folder = write_split(TRAIN, TEST)
    (folder / file).write_bytes(content)
    with pytest.raises(UserError, match=message):
        SplitFolder(folder).load()
    assert not Path("trap").exists()


def test_a_missing_file_is_named(write_split):
    folder = write_split(TRAIN, TEST)
    (folder / "test.txt").unlink()
    with pytest.raises(UserError, match=r"has no test\.txt"):
        SplitFolder(folder).load()


def test_the_cache_is_used_and_notices_changes_and_damage(write_split, monkeypatch):
    folder = write_split(TRAIN, TEST)
    first = SplitFolder(folder).split.fingerprint
    with monkeypatch.context() as patch:
        patch.delattr(pickles, "_read")
        assert SplitFolder(folder).split.fingerprint == first
    (prepared,) = Path("cache/prepared").iterdir()
    prepared.write_bytes(prepared.read_bytes()[:100])
    assert SplitFolder(folder).split.fingerprint == first
    assert SplitFolder(write_split(TRAIN[::-1], TEST)).split.fingerprint != first


def test_a_failed_write_leaves_the_old_file():
    path = Path("file")
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), atomic(path) as scratch:
        scratch.write_text("new") / 0
    assert [(p.name, p.read_text()) for p in Path().iterdir()] == [("file", "old")]


@pytest.fixture
def publisher(write_split, serve, monkeypatch, tmp_path):
    """A server on loopback that stands in for Diginetica's address."""
    folder = write_split(TRAIN, TEST, {10: 1}, name="diginetica")
    server = serve(partial(SimpleHTTPRequestHandler, directory=tmp_path))
    files = {
        p.name: Download(
            f"{server.url}/diginetica/{p.name}", hashlib.sha256(p.read_bytes()).hexdigest()
        )
        for p in sorted(folder.iterdir())
    }
    monkeypatch.setattr(Diginetica, "files", files)
    monkeypatch.delenv("SBR_MIRROR", raising=False)
    return server


def go_offline(server):
    server.shutdown()
    server.server_close()


def test_a_download_is_needed_only_once(publisher):
    assert Diginetica().split.train.num_examples == 3
    go_offline(publisher)
    assert Diginetica().split.train.num_examples == 3


def test_without_a_network_it_says_which_files_to_put_where(publisher, sbr, tmp_path):
    go_offline(publisher)
    code, _, error = sbr("data", "diginetica")
    assert code == 2
    assert str(tmp_path / "cache" / "diginetica") in error
    assert all(f"{name}  {file.url}" in error for name, file in Diginetica.files.items())
    Path("diginetica").replace("cache/diginetica")  # do as it says
    assert sbr("data", "diginetica")[0] == 0


def test_a_corrupt_download_is_not_kept(publisher):
    Path("diginetica/all_train_seq.txt").write_bytes(b"<html>Sign in</html>")
    with pytest.raises(UserError, match=r"all_train_seq\.txt of diginetica \(wrong checksum"):
        Diginetica().load()
    assert not list(Path("cache/diginetica").iterdir())


def test_a_damaged_copy_is_downloaded_again(publisher):
    Diginetica().load()
    Path("cache/diginetica/test.txt").write_bytes(b"")
    assert Diginetica().split.test.num_examples == 3


@pytest.mark.parametrize("kind", ["folder", "url"])
def test_a_mirror_replaces_the_address_and_is_checked_too(publisher, monkeypatch, tmp_path, kind):
    dead = {
        name: file._replace(url="http://127.0.0.1:9/") for name, file in Diginetica.files.items()
    }
    monkeypatch.setattr(Diginetica, "files", dead)
    monkeypatch.setenv("SBR_MIRROR", str(tmp_path) if kind == "folder" else publisher.url + "/")
    assert Diginetica().split.train.num_examples == 3
    monkeypatch.setenv("SBR_CACHE", "another")
    Path("diginetica/test.txt").write_bytes(b"changed")
    with pytest.raises(UserError, match="wrong checksum"):
        Diginetica().load()


@real_data
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("diginetica", [186_670, 15_963, 719_470, 60_858, 43_097, 995, 0]),
        ("yoochoose1_64", [116_167, 15_324, 369_859, 55_898, 37_483, 60, 412]),
        ("tmall", [65_286, 1_027, 351_268, 25_898, 40_727, 711, 0]),
    ],
)
def test_case_2_the_published_splits_have_their_counts(sbr, name, counts):
    summary = json.loads(sbr("data", name, "--json")[1])
    assert list(summary.values())[:7] == counts
    assert summary.items() >= summary["published"].items()
    assert f"{summary['train_examples']:,}" in sbr("data", name)[1]
