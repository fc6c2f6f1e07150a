"""Add finished runs to results/, and rewrite the README's and the manual's tables and plots."""

import argparse
import json
import re
import shutil
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from lightning_sbr.config import changes
from lightning_sbr.files import write_json, write_text
from lightning_sbr.folder import RunFolder
from lightning_sbr.models import MODELS
from lightning_sbr.study.gathering import Row, gather
from lightning_sbr.study.identity import identity
from lightning_sbr.study.plan import Study
from lightning_sbr.study.plots import plots
from lightning_sbr.study.summary import PARTS, summarise
from lightning_sbr.study.tables import Table

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results"
DOCS = HERE.parent / "docs"
DATA = {
    "diginetica": "Diginetica",
    "yoochoose1_64": "Yoochoose 1/64",
    "tmall": "Tmall",
    "yoochoose1_4": "Yoochoose 1/4",
}
FIXED_EPOCHS = {"select", "trainer.max_epochs"}
HEADLINE = ("rerank", "repeatattn", "srmgnn", "ssgnn", "dsetrec", "srgnn", "spop")
ABLATIONS = {
    "srmgnn": ("categories",),
    "ssgnn": ("variants", "delta", "optimisers"),
    "dsetrec": ("order", "pooling", "width", "batch"),
}
METRICS = ("P@20", "MRR@20")


def spelt_changes(config: dict) -> dict[str, str]:
    return {name: json.dumps(value).strip('"') for name, value in changes(identity(config)).items()}


def add(folders: list[Path]) -> None:
    """Keep a run's small files. Its ranks stay out, so their breakdown is stored instead."""
    for row in (row for rows in gather(folders, floor=False).tables.values() for row in rows):
        for gap in row.gaps:
            print(f"{row.name} on {row.data} is left out: {gap}", file=sys.stderr)
        for run in row.runs:
            config, alone = run.config, Row(row.label, row.data)
            words = [config["model.name"], config["data.name"]]
            words += ["tuned"] * (config["recipe"] == "tuned")
            words += [f"{k.split('.')[-1]}_{v}" for k, v in spelt_changes(config).items()]
            words += [f"seed{config['seed']}"] * bool(config["seed"])
            (kept := RESULTS / "-".join(words)).mkdir(exist_ok=True)
            for file in (run.config_file, run.curves_file, run.results_file):
                if file.exists():
                    shutil.copy(file, kept)
            alone.add(run)
            (record,) = summarise([alone], 20, None)
            names = [f"{metric} {part}" for part in PARTS for metric in METRICS]
            write_json({name: round(record[name], 4) for name in names}, kept / "parts.json")


def pair(record: dict, suffix: str = "") -> str:
    values = [record.get(metric + suffix) for metric in METRICS]
    return " / ".join(f"{value:.2f}" for value in values if value is not None)


def parts(row: Row) -> dict[str, float]:
    files = [run.folder / "parts.json" for run in row.runs]
    stored = [json.loads(file.read_bytes()) for file in files if file.exists()]
    return {name: fmean(each[name] for each in stored) for name in stored[0]} if stored else {}


def recipes_own(rows: list[Row]) -> list[tuple[Row, str]]:
    """The rows that change at most the number of epochs, and the arguments that repeat each."""
    own = []
    for row in rows:
        config = row.runs[0].config
        if (changed := spelt_changes(config)).keys() <= FIXED_EPOCHS:
            name = config["model.name"] + " (tuned)" * (config["recipe"] == "tuned")
            arguments = " ".join(f"--{key} {value}" for key, value in changed.items())
            own.append((replace(row, label=name), arguments))
    return own


def plot(rows: list[Row], kinds: tuple[str, ...], stem: str) -> None:
    for kind, svg in plots(rows, summarise(rows, 20, None), 20).items():
        if kind in kinds:
            write_text(svg, DOCS / "plots" / f"{stem}-{kind}.svg")


def main_tables(gathered: dict[str, list[Row]], *, draw: bool) -> dict[str, str]:
    titles = {data: title for data, title in DATA.items() if data in gathered}
    scores, headline = [], defaultdict(lambda: defaultdict(dict))
    for data, title in titles.items():
        own, cells = recipes_own(gathered[data]), []
        rows = [row for row, _ in own]
        listed = zip(summarise(rows, 20, None), own, strict=True)
        for record, (row, arguments) in sorted(listed, key=lambda each: -each[0]["P@20"]):
            published, seeds = pair(record, " published"), record["seeds"]
            spread = f" ± {pair(record, ' sd')}" * (seeds > 1)
            epochs = f"{record['epochs']:.2g}" if record["epochs"] else ""
            measured = [pair(record) + spread, published, pair(parts(row), " new")]
            cells.append([row.name, *measured, str(seeds), epochs, arguments])
            cell = pair(record) + f" ×{seeds}" * (seeds > 1) + f" ({published})" * bool(published)  # noqa: RUF001
            headline[row.name][data][-seeds, arguments] = cell
        header = [title, "Measured", "Published", "On new targets", "Seeds", "Epochs", "ARGS"]
        scores.append(Table("", header, cells).markdown())
        if missing := MODELS.keys() - {row.results[0]["model"] for row in rows}:
            scores.append(f"Not run: {', '.join(sorted(missing))}.\n")
        scores.append(f"![{title}](plots/{data}-scores.svg)\n")
        if draw:
            plot(rows, ("scores", "curves"), data)

    # No score chooses among rows of one name: the most seeds do, and then the absence of ARGS.
    names = [name for model in HEADLINE for name in (f"{model} (tuned)", model) if name in headline]
    cells = [
        [name, *(min(headline[name][data].items(), default=("", ""))[1] for data in titles)]
        for name in names
    ]
    header = ["P@20 / MRR@20 (published)", *titles.values()]
    return {"scores": "\n".join(scores), "headline": Table("", header, cells).markdown()}


def experiment(settings: dict) -> str:
    """The same for runs that differ only in how their number of epochs was set."""
    kept = {name: value for name, value in settings.items() if name not in FIXED_EPOCHS}
    return json.dumps(kept, sort_keys=True)


def ablation(name: str, runs: dict[str, RunFolder], *, draw: bool) -> str:
    """A study's table on each data set that has two rows to compare, and what it lacks."""
    study, planned = Study.read(HERE / f"{name}.yaml"), defaultdict(list)
    for job in study.jobs:
        planned[job.data].append(row := Row(job.label, job.data, job.varied))
        if run := runs.get(experiment(job.identity)):
            row.add(run)
    text, lacking = [f"### {study.title}\n", f"`make reproduce STUDY={name}`\n"], []
    for data, rows in planned.items():
        if len(done := [row for row in rows if row.runs]) < 2:
            lacking.append(f"on {DATA[data]}")
            continue
        cells = []
        for row, record in zip(done, summarise(done, 20, None), strict=True):
            epochs = f"{record['epochs']:g}" + ", fixed" * (not row.runs[0].config["select"])
            at_ten = f"{record['P@10']:.2f} / {record['MRR@10']:.2f}"
            cells.append([row.name, pair(record), at_ten, pair(parts(row), " new"), epochs])
        header = [DATA[data], "K = 20", "K = 10", "On new targets", "Epochs"]
        text.append(Table("", header, cells).markdown())
        if missing := [row.name.removeprefix(f"{row.label} ") for row in rows if not row.runs]:
            lacking.append(f"{', '.join(missing)} on {DATA[data]}")
        elif all(row.varied for row in rows):
            text.append(f"![{study.title}](plots/{name}-{data}-sweep.svg)\n")
            if draw:
                plot(rows, ("sweep",), f"{name}-{data}")
    return "\n".join(text + [f"Not run: {'; '.join(lacking)}.\n"] * bool(lacking))


def blocks(*, draw: bool) -> dict[str, str]:
    """The text for each marked place in the pages."""
    made = main_tables(gather([RESULTS], floor=False).tables, draw=draw)
    runs = {experiment(identity(run.config)): run for run in RunFolder.all_in(RESULTS)}
    for model, names in ABLATIONS.items():
        made[model] = "\n".join(ablation(f"{model}-{name}", runs, draw=draw) for name in names)
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="folders of runs or studies")
    parser.add_argument("--check", action="store_true", help="only say if a page is out of date")
    options = parser.parse_args()
    if options.runs:
        add(options.runs)
    made = blocks(draw=not options.check)
    for page in (HERE.parent / "README.md", DOCS / "results.md", DOCS / "papers.md"):
        before = page.read_text(encoding="utf-8")
        after = re.sub(
            r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
            lambda found: f"{found[1]}\n{made[found[2]]}\n{found[3]}",
            before,
            flags=re.S,
        )
        if after != before and options.check:
            sys.exit(f"{page.name} is out of date. Run `make results`.")
        elif after != before:
            page.write_text(after, encoding="utf-8")


if __name__ == "__main__":
    main()
