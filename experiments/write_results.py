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
from lightning_sbr.settings import name_with
from lightning_sbr.study.gathering import Row, gather
from lightning_sbr.study.identity import identity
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
METRICS = ("P@20", "MRR@20")


def spelt_changes(config: dict) -> dict[str, str]:
    return {name: json.dumps(value).strip('"') for name, value in changes(identity(config)).items()}


def add(folders: list[Path]) -> None:
    """Keep a run's small files. Its ranks stay out, so their breakdown is stored instead."""
    for row in (row for rows in gather(folders, floor=False).tables.values() for row in rows):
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


def describe(row: Row) -> tuple[str, str]:
    """A row's name, and the arguments that repeat it."""
    config = row.runs[0].config
    changed = spelt_changes(config)
    variant = {name: value for name, value in changed.items() if name not in FIXED_EPOCHS}
    name = config["model.name"] + " (tuned)" * (config["recipe"] == "tuned")
    return name_with(name, variant), " ".join(f"--{k} {value}" for k, value in changed.items())


def tables(*, draw: bool) -> dict[str, str]:
    gathered = gather([RESULTS], floor=False).tables
    titles = {data: title for data, title in DATA.items() if data in gathered}
    scores, headline = [], defaultdict(lambda: defaultdict(dict))
    for data, title in titles.items():
        rows, cells = gathered[data], []
        described = [describe(row) for row in rows]
        rows = [replace(row, label=name) for row, (name, _) in zip(rows, described, strict=True)]
        records = summarise(rows, 20, None)
        listed = zip(records, rows, described, strict=True)
        for record, row, (name, arguments) in sorted(listed, key=lambda each: -each[0]["P@20"]):
            published, seeds = pair(record, " published"), record["seeds"]
            spread = f" ± {pair(record, ' sd')}" * (seeds > 1)
            epochs = f"{record['epochs']:.2g}" if record["epochs"] else ""
            measured = [pair(record) + spread, published, pair(parts(row), " new")]
            cells.append([name, *measured, str(seeds), epochs, arguments])
            cell = pair(record) + f" ×{seeds}" * (seeds > 1) + f" ({published})" * bool(published)  # noqa: RUF001
            headline[name][data][-seeds, arguments] = cell
        header = [title, "Measured", "Published", "On new targets", "Seeds", "Epochs", "ARGS"]
        scores += [Table("", header, cells).markdown(), f"![{title}](plots/{data}-scores.svg)\n"]
        for kind, svg in plots(rows, records, 20).items() if draw else ():
            write_text(svg, DOCS / "plots" / f"{data}-{kind}.svg")

    # No score chooses among rows of one name: the most seeds do, and then the absence of ARGS.
    names = [name for model in HEADLINE for name in (f"{model} (tuned)", model) if name in headline]
    cells = [
        [name, *(min(headline[name][data].items(), default=("", ""))[1] for data in titles)]
        for name in names
    ]
    header = ["P@20 / MRR@20 (published)", *titles.values()]
    return {"scores": "\n".join(scores), "headline": Table("", header, cells).markdown()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="folders of runs or studies")
    parser.add_argument("--check", action="store_true", help="only say if a page is out of date")
    options = parser.parse_args()
    if options.runs:
        add(options.runs)
    made = tables(draw=not options.check)
    for page in (HERE.parent / "README.md", DOCS / "results.md"):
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
