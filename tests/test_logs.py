"""A user's log, however it is saved."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import pickle
import random
import zipfile
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from lightning_sbr import UserError, train
from lightning_sbr.data import ClickLog, Diginetica, SplitTables, open_data
from lightning_sbr.data.logs.reading import Reader
from lightning_sbr.data.logs.times import read_times

HEADER = ["session_id", "item_id", "timestamp", "category"]
ITEMS = ["007", "7", "NA", "Größe-M", "a,b", '27" screen', "=A1", "x;y"]
START = datetime(2024, 1, 11, 22, tzinfo=UTC)
SAMPLES = Path(os.environ.get("SBR_MIRROR", "nowhere")).resolve().parent / "samples"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="no real samples beside SBR_MIRROR")


def clean_rows(sessions=40):
    draw = random.Random(0)
    return [
        [f"s{n}", item, START + timedelta(hours=2 * n, minutes=step), f"c{ITEMS.index(item) % 3}"]
        for n in range(sessions)
        for step, item in enumerate(draw.choices(ITEMS, k=draw.randint(1, 5)))
    ]


def as_text(rows=None, header=HEADER, time=datetime.isoformat, **dialect):
    text = io.StringIO()
    rows = [[s, item, time(moment), c] for s, item, moment, c in rows or clean_rows()]
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def saved(content, name="clicks.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def zipped(*contents):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for number, content in enumerate(contents):
            file.writestr(f"{number}.csv", content)
    return archive.getvalue()


def frame():
    return pl.DataFrame(clean_rows(), schema=HEADER, orient="row")


def lists(sessions, catalogue):
    parts = sessions.items.split(sessions.lengths.tolist())
    return [[catalogue.ids[item] for item in part] for part in parts]


def read(content, **options):
    clicks = Reader(**options).read([Path(saved(content))]).clicks
    return clicks.group_by("session", maintain_order=True).agg("item")["item"].to_list()


@pytest.fixture(scope="module")
def clean():
    return ClickLog(frame()).split


def spelt(pattern):
    return as_text(time=lambda moment: moment.strftime(pattern))


def counted(unit):
    return as_text(time=lambda moment: int(moment.timestamp()) * unit)


WAYS = {
    "plain": as_text(),
    **{f"separator {mark!r}": as_text(delimiter=mark) for mark in ";\t|"},
    "all quoted": as_text(quoting=csv.QUOTE_ALL),
    "CRLF": as_text(lineterminator="\r\n"),
    "CR": as_text(lineterminator="\r"),
    "no last line end": as_text().rstrip(),
    **{name: as_text().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32")},
    "upper case": as_text(header=["SESSION ID", "Product-ID", "EventTime", "CATEGORY"]),
    "RecBole's header": as_text(header=["session_id:token", "item_id:token", "time:float", "cat"]),
    "titles": "Clicks, by session\nExported,today,,\n\n" + as_text(),
    "Excel's hint": "sep=;\n" + as_text(delimiter=";"),
    "empty rows": as_text().replace("\ns2", "\n\n,,,\ns2") + "\n\n",
    "trailing separators": as_text(lineterminator=",\n"),
    "two files joined": as_text(clean_rows()[:50]) + as_text(clean_rows()[50:]),
    "any order": as_text(random.Random(1).sample(clean_rows(), len(clean_rows()))),
    **{f"{unit} per second": counted(unit) for unit in (1, 1.0, 10**3, 10**6, 10**9)},
    "spreadsheet days": as_text(time=lambda moment: moment.timestamp() / 86400 + 25569),
    "offsets": as_text(
        time=lambda m: m.astimezone(timezone(timedelta(hours=m.minute - 2))).isoformat()
    ),
    **{
        pattern: spelt(pattern)
        for pattern in (
            *("%Y-%m-%dT%H:%M:%S.000Z", "%Y-%m-%d %H:%M:%S UTC", "%Y-%m-%d %H:%M:%S+00"),
            *("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%Y/%m/%d %H:%M"),
            *("%d-%b-%Y %H:%M", "%B %d, %Y %I:%M:%S\u202f%p", "%Y%m%d%H%M%S"),
            *("%d.%m.%y %H:%M", "%d-%b-%y %H:%M", "%Y%m%d%H%M"),
        )
    },
    "date and clock": as_text(
        [[s, item, m, m.strftime("%d/%m/%Y") + f"\t{c}"] for s, item, m, c in clean_rows()],
        header=["session", "item", "time", "date\tcategory"],
        time=lambda moment: moment.strftime("%H:%M"),
    ).replace("\t", ","),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_a_log_gives_the_same_split(way, clean):
    split = ClickLog(saved(WAYS[way])).split
    assert split.fingerprint == clean.fingerprint
    assert split.facts["trained_until"] == clean.facts["trained_until"]


def test_so_does_every_container(clean):
    text, half = as_text().encode(), len(clean_rows()) // 2
    frame().write_parquet("clicks.parquet")
    frame().write_ndjson("clicks.jsonl")
    saved(as_text(clean_rows()[:half], delimiter=";"), "days/2.csv")
    frame()[half:].select(HEADER[::-1]).write_parquet("days/10.parquet")
    saved("junk", "days/_SUCCESS")
    sources = [
        *(
            saved(module.compress(text), f"c.csv.{end}")
            for module, end in ((gzip, "gz"), (bz2, "bz2"), (lzma, "xz"))
        ),
        saved(zipped(text), "clicks.zip"),
        saved(gzip.compress(Path("clicks.jsonl").read_bytes()), "c.jsonl.gz"),
        *("clicks.parquet", "clicks.jsonl", "days", saved(text, "[odd]*::name.TXT")),
        pd.DataFrame(clean_rows(), columns=HEADER).set_index("session_id"),
        frame().lazy(),
    ]
    for source in sources:
        assert open_data(source).split.fingerprint == clean.fingerprint, source


def test_ids_stay_text_and_no_row_is_dropped_uncounted():
    text = as_text() + "s1,,2024-01-12,c\n,7,2024-01-12,c\ns1,7,,c\n\ns99,new,2024-03-01,c\n"
    split = ClickLog(saved(text), min_item_clicks=2, merge_repeats=True).split
    assert sorted(split.catalogue.ids) == sorted(ITEMS)
    kept = len(split.train.items) + len(split.test.items)
    assert kept + sum(step.clicks for step in split.steps) == text.count("\n") - 1
    assert {"rows without an item", "rows without a session", "rows without a time"} < {
        step.dropped for step in split.steps
    }


def test_numbers_in_frames_and_json_are_the_ids_that_they_spell():
    rows = [{"session": 1, "item": 2**60 + 1}, {"session": 1, "item": "07"}, {"session": 1}]
    path = Path(saved("\n".join(map(json.dumps, rows)), "c.jsonl"))
    assert Reader().read([path]).clicks["item"].to_list() == [str(2**60 + 1), "07"]
    holed = pd.DataFrame({"session": [1, 1, 1], "item": [70, None, 8]})
    assert Reader().read([holed]).clicks["item"].to_list() == ["70", "8"]


@pytest.mark.parametrize(
    "times",
    [
        ["1700000002", "1700000003", "1700000001", "1700000002"],
        ["1700000000002", "1700000000003", "1700000000001", "1700000000002"],
        [
            "1700000000.000000002",
            "1700000000.000000003",
            "1700000000.000000001",
            "1700000000.000000002",
        ],
        [
            "2024-01-01T10:00+01:00",
            "2024-01-01T09:30Z",
            "2024-01-01T13:00+05:00",
            "2024-01-01 09:00",
        ],
    ],
)
def test_case_7_clicks_are_in_time_order_and_ties_in_file_order(times):
    b, c, a, tie = times
    text = f"session,item,time\n1,b,{b}\n2,x,{c}\n1,c,{c}\n1,a,{a}\n2,y,{c}\n1,B,{tie}\n"
    assert read(text) == [["a", "b", "B", "c"], ["x", "y"]]


def test_case_7_visitors_are_cut_into_visits():
    clocks = {"a": "10:00", "b": "10:10", "c": "11:00", "d": "11:05"}
    text = "user,sku,time\n" + "".join(f"u,{k},2024-05-01 {v}\n" for k, v in clocks.items())
    assert read(text) == [["a", "b"], ["c", "d"]]
    assert read(text, gap_minutes=50) == [["a", "b", "c", "d"]]


def test_session_numbers_that_every_visitor_shares_do_not_join_visitors():
    rows = [f"{user},1,{user}{step},{step}\n" for user in "uvw" for step in (1, 2)]
    assert read("user,session,item,time\n" + "".join(rows)) == [
        ["u1", "u2"],
        ["v1", "v2"],
        ["w1", "w2"],
    ]
    assert read("user,session,item\nguest,1,a\nann,1,b\n") == [["a", "b"]]  # who has logged in


def test_columns_that_only_resemble_a_role_are_left_alone():
    text = "user_id,visits,item_id,items,stock\nu,1,a,2,9\nu,2,b,3,8\n"
    assert read(text) == [["a", "b"]]
    assert read("user,session,item\nu,1,a\nv,1,b\n", session="session", visitor="user") == [
        ["a"],
        ["b"],
    ]
    assert read('session\titem\n1\t27" screen\n1\tb\n') == [['27" screen', "b"]]
    assert read('session\titem\n1\t"a\n1\tb"\n', quotes=False) == [['"a', 'b"']]
    listed = Reader().read_categories(Path(saved("id,url,stock,category\na,x,5,shoes\n")))
    assert listed["item", "category"].rows() == [("a", "shoes")]


def test_binary_ids_durations_and_a_folders_other_files():
    rows = {"session": [b"\xff"] * 2, "item": [b"b", b"a"], "time": [timedelta(2), timedelta(1)]}
    saved("notes", "days/read.me")
    pl.DataFrame(rows).write_parquet("days/1.parquet")
    log = ClickLog("days").clicks()
    assert log.clicks["owner", "item"].rows() == [("ff", "a"), ("ff", "b")]
    assert log.columns["files"] == "1 read, and 1 skipped as no tables, such as read.me"


def test_times_keep_every_digit():
    assert read_times(pl.Series(["1700000000,123456789"]))[0][0] == 1700000000_123456789
    assert read_times(pl.Series(["1970-01-02 00:00:00.000000007"]))[0][0] == 86400 * 10**9 + 7


def test_columns_events_and_categories_by_option(sbr):
    rows = [f"{n // 3},{n},p{n % 4},{'View' if n % 3 else 'buy'}" for n in range(60)]
    saved("\n".join(["who,when,what,kind", *rows]))
    saved("ID;Group\np1;shoes\np2;shoes\np9;socks\n", "products.csv")
    names = (
        "--data.session who --data.time When --data.item what --data.event kind --data.events view"
    )
    more = "--data.categories products.csv --data.category group --json"
    report = json.loads(sbr("data", "clicks.csv", *names.split(), *more.split())[1])
    assert report["columns"] == {
        "session": "who",
        "item": "what",
        "time": "when (seconds)",
        "event": "kind",
    }
    assert {"dropped": "events of other types", "clicks": 20, "sessions": 0} in report["steps"]
    assert (report["train_examples"], report["test_examples"], report["categories"]) == (18, 2, 2)
    assert read("1,a\n1,b\n", header="session,item") == [["a", "b"]]
    assert read("session,item\n1,é\n".encode("cp1252"), encoding="cp1252") == [["é"]]


def test_the_day_and_the_month_are_never_guessed():
    text = "session,item,time\n1,a,01/02/2024\n1,b,02/01/2024\n"
    with pytest.raises(UserError, match=r"01/02/2024.*--data.day_first"):
        read(text)
    assert (read(text, day_first=True), read(text, day_first=False)) == ([["b", "a"]], [["a", "b"]])


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("c.csv", "", ["is empty"]),
        ("c.csv", "session,item\n", ["no rows"]),
        ("c.csv", "name,price\nshoe,3\n", ["'name', 'price'", "--data.item"]),
        ("c.csv", "item,time\na,1\n", ["--data.session or --data.visitor"]),
        ("c.csv", "session,sku,product_id\n1,a,b\n", ["'sku' or 'product_id'", "--data.item"]),
        ("c.csv", "session,item,item\n1,a,b\n", ["'item' or 'item'"]),
        ("c.csv", "session,item,time\n1,a,2024-01-01\n1,b,soon\n", ["'soon'", "'time'", "row 2"]),
        (
            "c.csv",
            "session,item,time\n1,a,1700000000\n1,b,1700000001\n1,c,1700",
            ["'1700'", "'time'"],
        ),
        ("c.csv", "session,item,time\n1,a,1700000000\n1,b", ["cut short", "'1,b'", "'time'"]),
        ("c.csv", "session,item\n1,a\n1,b,c\n", ["row 2 has more values", "'c'"]),
        ("c.csv", 'session,item\n1,a\n1,"b\n1,c\n', ["Cannot read"]),
        ("c.csv", "session,item\n1,a\n2,b\n", ["no session of two clicks", "2 for sessions under"]),
        ("c.csv", "session,item\n1,a\n1,b\n2,c\n2,d\n", ["no test example", "test_share"]),
        ("c.csv", "session,item\n1,é\n".encode("cp1252"), ["--data.encoding"]),
        ("c.csv", bytes(range(256)) * 9, []),
        ("c.csv.gz", gzip.compress(as_text().encode())[:-30], ["cut short"]),
        ("c.zip", zipped("a", "b"), ["holds 2 files"]),
        ("c.parquet", "PAR1 and no more", ["cut short"]),
        ("c.jsonl", '{"session": 1, "item": "a"}\n{"session": 1, "it', ["cut short"]),
        ("c.csv", "session,item,time\n1,a,9999-12-31\n", ["'9999-12-31'"]),
        ("c.csv", "session,item,time\n1,a,01.02.24\n", ["--data.day_first"]),
        ("c.csv", "session,item,time\n1,a,1.70001E+12\n", ["rounded"]),
        ("c.csv", "session,item,time\n1,a,\n1,b,\n", ["2 for rows without a time"]),
        (
            "c.csv",
            "session,item,time\n" + "1,a,2024-01-11 22:15\n" * 4 + "1,b,2024-01-11 22:1",
            ["cut short"],
        ),
        ("c.csv", "session,item,date,time\n1,a,2024-01-01,235900\n", ["'date' or 'time'"]),
        ("c.csv", "session,item,date,created_at\n1,a,2024-01-01,2024-01-01\n", ["--data.time"]),
        ("c.csv", "session,item_name,page\n1,a,b\n", ["'item_name' or 'page'"]),
        ("c.tsv", 'session\titem\tq\n1\ta\t"x\n1\tb\ty"\n', ["--data.quotes"]),
        ("c.xlsx", zipped("a"), ["as CSV"]),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_case_7_a_bad_file_is_named_before_training(sbr, name, content, words):
    code, _, error = sbr("train", "--model", "pop", "--data", saved(content, name))
    assert code == 2
    assert all(word in error for word in [name, *words]), error
    assert not Path("runs").exists()


def hourly(hours):
    rows = [
        (n, item, 1_700_000_000 + n * hours * 3600 + step)
        for n in range(1000)
        for step, item in enumerate("ab")
    ]
    return pl.DataFrame(rows, schema=["session", "item", "time"], orient="row")


@pytest.mark.parametrize(
    ("hours", "options", "tested"),
    [(0.024, {}, 100), (8.76, {}, 20), (1, {"test_days": 2}, 48), (1, {"test_share": 0.25}, 250)],
)
def test_the_split_suits_a_day_and_a_year(hours, options, tested):
    split = ClickLog(hourly(hours), **options).split
    assert (len(split.train), len(split.test)) == (1000 - tested, tested)


def test_case_6_nothing_from_the_test_period_is_counted():
    earlier = "session,item,time\n1,a,1\n1,b,2\n2,b,3\n2,a,4\n2,rare,5\n2,a,11\n"
    later = "3,a,10\n3,rare,11\n3,rare,12\n3,b,13\n"
    split = ClickLog(saved(earlier + later), min_item_clicks=2).split
    assert lists(split.train, split.catalogue) == [["a", "b"], ["b", "a"]]
    assert lists(split.test, split.catalogue) == [["a", "b"]]
    assert split.summary()["test_targets_unseen_in_training"] == 2


def test_case_5_a_robot_is_capped_and_reported(sbr):
    robot = "".join(f"robot,i{n},{START.isoformat()},c\n" for n in range(50_000))
    code, report, _ = sbr("data", saved(as_text() + robot))
    assert code == 0
    assert "clicks after the first 200, in 1 long sessions 49,800" in " ".join(report.split())
    assert ClickLog("clicks.csv").split.train.lengths.max() == 200


def test_the_cache_notices_a_changed_file_or_setting():
    first = ClickLog(saved(as_text())).split.fingerprint
    assert ClickLog("clicks.csv").split.fingerprint == first
    assert len(list(Path("cache/prepared").iterdir())) == 1
    assert ClickLog("clicks.csv", merge_repeats=True).split.fingerprint != first
    assert ClickLog(saved(as_text().replace("NA", "NB"))).split.fingerprint != first


def test_training_says_what_it_read_and_what_it_lacks(sbr):
    saved(frame().drop("timestamp", "category").write_csv())
    assert "--data.categories" in sbr("train", "--model", "srmgnn", "--data", "clicks.csv")[2]
    final = "--model rules --data clicks.csv --data.test_share 0 --wandb.mode disabled --out run"
    assert "time: none, so the file's order is used" in sbr("train", *final.split())[2]
    assert json.loads(Path("run/results.json").read_text())["test"] is None


def test_a_run_on_a_frame_can_be_repeated(quick):
    run = train("rules", frame(), wandb={"mode": "disabled"})
    assert train(config=run.config_file).results["test"] == run.results["test"]


def examples(sessions, catalogue):
    ids = [catalogue.ids[item] for item in sessions.items]
    return sorted(
        (ids[start:stop], ids[stop]) for start, stop in zip(*sessions.examples(), strict=True)
    )


def test_prepared_splits_are_scored_as_given():
    given = [(["1", "2"], "9"), (["1"], "2"), (["3", "1", "3"], "2")]
    expanded = "session_id:token\titem_id_list:token_seq\titem_id:token\n" + "".join(
        f"{n}\t{' '.join(prefix)}\t{target}\n" for n, (prefix, target) in enumerate(given)
    )
    for part in ("train", "valid", "test"):
        saved(expanded, f"recbole/shop.{part}.inter")
    for part in ("train", "test"):
        numbers = [list(map(int, prefix)) for prefix, _ in given], [int(t) for _, t in given]
        saved(pickle.dumps(numbers, protocol=0), f"srgnn/{part}.txt")
    for folder, copies in (("recbole", 2), ("srgnn", 1)):
        split = open_data(folder).split
        assert examples(split.test, split.catalogue) == sorted(given)
        assert examples(split.train, split.catalogue) == sorted(given * copies)

    for part, item in {
        "train_full": "b",
        "train_tr": "x",
        "train_valid": "x",
        "test": "new",
    }.items():
        saved(f"SessionId\tItemId\tTime\n1\t{item}\t2.5\n1\ta\t1.5\n", f"rec/shop_{part}.txt")
    split = open_data("rec").split
    assert (split.catalogue.ids, split.summary()["test_targets_unseen_in_training"]) == (
        ["a", "b", "new"],
        1,
    )


@needs_samples
def test_the_real_samples():
    Path("rec").mkdir()
    for path in SAMPLES.glob("yoochoose-*"):
        Path("rec", path.name).symlink_to(path)
    test = pl.read_csv(SAMPLES / "yoochoose-clicks-100k_test.txt", separator="\t")
    assert SplitTables("rec").split.test.num_examples == len(test) - test["SessionId"].n_unique()

    published = Diginetica().split
    recbole = ClickLog(SAMPLES / "diginetica-session.test.inter").to_score(published.catalogue)
    assert recbole.test.num_examples == 60_858
    assert sorted(recbole.test.lengths.tolist()) == sorted(published.test.lengths.tolist())

    views = ClickLog(
        SAMPLES / "sample_train-item-views.csv", categories=SAMPLES / "product-categories.csv"
    )
    assert views.split.facts["columns"]["order"] == "timeframe"
    assert views.split.facts["rows"] == 12_391
