"""The raw pipelines, on generated logs in the publishers' formats, against a slow reference."""

import json
import os
import random
import shutil
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import py7zr
import pytest

from lightning_sbr import UserError, evaluate, train
from lightning_sbr.data import DigineticaRaw, TmallRaw, Yoochoose4, Yoochoose64Raw
from lightning_sbr.data.batches import Batches

DAY, START = 86_400, 1_411_000_000 // 86_400 * 86_400


@pytest.fixture(autouse=True)
def no_publisher(monkeypatch):
    monkeypatch.setattr(Yoochoose64Raw, "archive", "http://127.0.0.1:9/yoochoose-data.7z")


def generate(seed, unit, units):
    """Rows of (session, item, seconds, order, category). Sessions interleave; times tie."""
    draw, rows = random.Random(seed), []
    for session in draw.sample(range(1, 5000), 500):
        moment = draw.randrange(units)
        for _ in range(
            draw.choice([1, 1, 2, 2, 3, 5, 9, 45] if session % 9 == 0 else [1, 2, 3, 5])
        ):
            item = int(400 * draw.random() ** 3) + 1000 * (
                moment > units - 3 and draw.random() < 0.3
            )
            seconds = START + unit * (moment - draw.randrange(2))
            rows.append(
                (session, item, seconds, draw.randrange(5), draw.choice(["0", "S", "7", str(item)]))
            )
    return [row for _, row in sorted(enumerate(rows), key=lambda pair: pair[0] + 8 * draw.random())]


def reference(rows, span, *, by_order=False, cap=None, fraction=1):
    """The item ids, and training and test examples as (prefix rows, target item)."""
    sessions = {}
    for row in rows:
        sessions.setdefault(row[0], []).append(row)
    timed = [
        (s[-1][2], sorted(s, key=lambda row: row[3] * by_order))
        for s in sessions.values()
        if len(s) > 1
    ]
    counts = Counter(row[1] for _, s in timed for row in s)
    timed = [(t, [row for row in s if counts[row[1]] >= 5]) for t, s in timed]
    timed = sorted((p for p in timed if 2 <= len(p[1]) <= (cap or 10**9)), key=lambda pair: pair[0])
    boundary = timed[-1][0] - span
    train = [s for t, s in timed if t < boundary]
    ids = list(dict.fromkeys(row[1] for s in train for row in s))
    test = [[row for row in s if row[1] in ids] for t, s in timed if t > boundary]
    train, test = (
        [(s[:n], s[n][1]) for s in part for n in range(len(s) - 1, 0, -1)] for part in (train, test)
    )
    return ids, train[-(len(train) // fraction) :], test


def assert_matches(split, rows, expected):
    ids, *parts = expected
    assert split.catalogue.ids == list(map(str, ids))
    for sessions, examples in zip((split.train, split.test), parts, strict=True):
        (batch,) = Batches(sessions, 10**9)
        prefixes = batch.prefixes.items.split(batch.prefixes.lengths.tolist())
        actual = [
            ([ids[i] for i in p], ids[t]) for p, t in zip(prefixes, batch.targets, strict=True)
        ]
        names = {prefix[0][0]: None for prefix, _ in examples}
        places = {session: place for place, session in enumerate(names)}
        in_order = sorted(examples, key=lambda e: (places[e[0][0][0]], len(e[0])))
        assert actual == [([row[1] for row in prefix], target) for prefix, target in in_order]
    kept = len(split.train.items) + len(split.test.items)
    assert kept + sum(step.clicks for step in split.steps) == len(rows)


def write(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def stamp(seconds, spelling):
    return datetime.fromtimestamp(seconds, UTC).strftime(spelling)


def write_diginetica(rows, header="sessionId;userId;itemId;timeframe;eventdate"):
    write(
        "train-item-views.csv",
        [header, *(f"{s};NA;{i};{o};{stamp(t, '%Y-%m-%d')}" for s, i, t, o, _ in rows)],
    )
    write(
        "product-categories.csv",
        ["itemId;categoryId", *(f"{i};{i % 5 + 90}" for i in range(1, 2000))],
    )


def write_yoochoose(rows, header=()):
    lines = (f"{s},{stamp(t, '%Y-%m-%dT%H:%M:%S')}.{o}77Z,{i},{c}" for s, i, t, o, c in rows)
    write("yoochoose-clicks.dat", [*header, *lines])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "header",
    [
        "sessionId;userId;itemId;timeframe;eventdate",
        "session_id;user_id;item_id;timeframe;eventdate",
    ],
)
def test_diginetica(seed, header):
    rows = generate(seed, DAY, 40)
    write_diginetica(rows, header)
    split = DigineticaRaw(".").split
    assert_matches(split, rows, reference(rows, 7 * DAY, by_order=True))
    labels = [
        int(item) % 5 if item != "0" else None for item in split.catalogue.ids
    ]  # 0 is unlisted
    pairs = set(zip(labels, split.catalogue.categories.tolist(), strict=True))
    assert len(pairs) == len(dict(pairs)) == split.catalogue.num_categories == 6


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "fraction"), [(Yoochoose4, 4), (Yoochoose64Raw, 64)])
def test_yoochoose(seed, kind, fraction):
    rows = generate(seed, DAY // 4, 40)
    write_yoochoose(rows)
    split, expected = kind(".").split, reference(rows, DAY, fraction=fraction)
    assert_matches(split, rows, expected)

    # Each test click has its own category; those that training lacks share the last number.
    longest = {prefix[0][0]: prefix for prefix, _ in reversed(expected[2])}
    labels = [row[4] for prefix in reversed(longest.values()) for row in prefix]
    numbers = split.test.prefixes(split.test.offsets[:-1], split.test.offsets[1:] - 1).categories
    unknown = split.catalogue.num_categories - 1
    known = {pair for pair in zip(labels, numbers.tolist(), strict=True) if pair[1] != unknown}
    assert len(known) == len(dict(known)) == len({number for _, number in known}) >= 2
    for item in split.train.items.unique():
        counts = split.train.categories[split.train.items == item].bincount()
        assert counts[split.catalogue.categories[item]] == counts.max()


def test_srmgnn_uses_the_clicks_categories_in_training_and_evaluation(quick):
    write_yoochoose(generate(0, DAY // 4, 40))
    run = train("srmgnn", **quick | {"data": {"name": "yoochoose1_4", "folder": "."}})
    split = Yoochoose4(".").split
    assert not split.test.categories.equal(split.catalogue.categorise(split.test).categories)
    os.chdir("runs")
    assert (
        evaluate(run.folder.name)
        == json.loads(Path(run.folder.name, "results.json").read_text())["test"]
    )


@pytest.mark.parametrize("seed", range(3))
def test_tmall(seed):
    rows = generate(seed, 25, 40)
    stopped = [*rows, (120_001, 1, START, 0, ""), *rows[:50]]
    write(
        "dataset15.csv",
        ["UserId\tItemId\tSessionId\tTime", *(f"9\t{i}\t{s}\t{t}.0" for s, i, t, *_ in stopped)],
    )
    assert_matches(TmallRaw(".").split, stopped, reference(rows, 100, cap=40))


@pytest.mark.parametrize("header", [[], ["session_id,timestamp,item_id,category"]])
def test_case_2_yoochoose_keeps_its_first_row(header):
    rows = generate(0, DAY // 4, 40)
    write_yoochoose(rows, header)
    assert len(Yoochoose4.clicks.read(Path("yoochoose-clicks.dat"))) == len(rows)


@pytest.mark.parametrize("name", ["user_log_format1.csv", "dataset15.csv"])
def test_case_2_the_ijcai_download_is_not_tmall(sbr, name):
    write(
        name,
        ["user_id,item_id,cat_id,seller_id,brand_id,time_stamp,action_type", "1,2,3,4,5,829,0"],
    )
    code, _, error = sbr("data", "tmall_raw", "--data.folder", ".")
    assert code == 2
    assert "dataset15.csv (SessionId, ItemId, Time)" in error


def test_case_2_the_time_zone_changes_nothing(monkeypatch):
    write_yoochoose(generate(0, DAY // 4, 40))
    prints = set()
    for zone in ("UTC", "Asia/Shanghai", "Pacific/Auckland"):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            patch.setenv("SBR_CACHE", zone)
            time.tzset()
            prints.add(Yoochoose4(".").split.fingerprint)
    time.tzset()
    assert len(prints) == 1


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(";", ",").upper(),
        lambda text: "\n" + text.replace("\n", "\n\n;;;;\n", 5) + "\n\n",
        lambda text: "".join('"' + line.replace(";", '";"') + '"\n' for line in text.splitlines()),
    ],
)
def test_a_resaved_file_gives_the_same_split(resave):
    write_diginetica(generate(0, DAY, 40))
    expected, path = DigineticaRaw(".").split.fingerprint, Path("train-item-views.csv")
    path.write_bytes(resave(path.read_text()).encode())
    assert DigineticaRaw(".").split.fingerprint == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["1;NA;5;0;2016-05-09", "1;NA;5;0;09/05/2016"], "eventdate in data row 2 is '09/05/2016'"),
        (["1;NA;5;0;16-05-09"], "eventdate in data row 1 is '16-05-09'"),
        (["1;NA;5;0;2016-05-09", "1;NA;5"], "timeframe in data row 2 is ''"),
        (["1;NA;x;0;2016-05-09"], "itemId in data row 1 is 'x'"),
        ([], "has no rows"),
        (["1;NA;5;0;2016-05-09"], "No session has two clicks"),
        (["1;NA;5;0;2016-05-09"] * 9, "covers no more than the test period"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_the_value(rows, message):
    write_diginetica([])
    write("train-item-views.csv", ["sessionId;userId;itemId;timeframe;eventdate", *rows])
    with pytest.raises(UserError, match=message):
        DigineticaRaw(".").load()


def test_the_cache_notices_another_protocol(monkeypatch):
    write_yoochoose(generate(0, DAY // 4, 40))
    before = Yoochoose4(".").split.train.num_examples
    monkeypatch.setattr(Yoochoose4, "protocol", replace(Yoochoose4.protocol, fraction=2))
    assert Yoochoose4(".").split.train.num_examples // 2 == before


def test_yoochoose_is_downloaded_and_unpacked(serve, monkeypatch, tmp_path, sbr):
    monkeypatch.delenv("SBR_MIRROR", raising=False)
    assert "Get it from" in sbr("data", "yoochoose1_4")[2]
    write_yoochoose(generate(0, DAY // 4, 40))
    with py7zr.SevenZipFile("yoochoose-data.7z", "w") as archive:
        archive.write("yoochoose-clicks.dat")
    server = serve(partial(SimpleHTTPRequestHandler, directory=tmp_path))
    monkeypatch.setattr(Yoochoose64Raw, "archive", f"{server.url}/yoochoose-data.7z")
    code, table, warning = sbr("data", "yoochoose1_4")
    assert code == 0
    assert all(text in table for text in ("sessions of one click", "5,917,745"))
    assert "differ from the published" in warning
    assert [path.name for path in Path("cache/yoochoose").iterdir()] == ["yoochoose-clicks.dat"]


SAMPLES = Path(os.environ.get("SBR_MIRROR", "absent")).resolve().parent / "samples"


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs samples/ beside SBR_MIRROR")
def test_the_real_diginetica_excerpt():
    shutil.copy(SAMPLES / "sample_train-item-views.csv", "train-item-views.csv")
    shutil.copy(SAMPLES / "product-categories.csv", ".")
    split = DigineticaRaw(".").split
    assert list(split.summary().values())[:5] == [469, 39, 1205, 99, 309]
    assert {step.dropped: step.sessions for step in split.steps}[
        "sessions exactly on the boundary"
    ] == 9
