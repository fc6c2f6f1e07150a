"""Add finished runs to results/, and rewrite the tables of the README and the manual from it."""

import argparse
import json
import re
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from lightning_sbr.config import resolve
from lightning_sbr.files import write_json
from lightning_sbr.settings import flatten
from lightning_sbr.study.gathering import Row, gather
from lightning_sbr.study.identity import identity
from lightning_sbr.study.summary import PARTS, summarise
from lightning_sbr.study.tables import Table

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results"
DATA = {"diginetica": "Diginetica", "yoochoose1_64": "Yoochoose 1/64", "tmall": "Tmall"}
HEADLINE = ("rerank", "repeatattn", "srmgnn", "ssgnn", "dsetrec", "srgnn", "spop")
METRICS = ("P@20", "MRR@20")


def changes(config: dict) -> dict[str, str]:
    """The settings that are not the recipe's, in the command line's spelling."""
    chosen = {name: config[f"{name}.name"] for name in ("model", "data")}
    usual = flatten(asdict(resolve(chosen | {"recipe": config["recipe"], "seed": config["seed"]})))
    return {
        name: json.dumps(value).strip('"')
        for name, value in identity(config).items()
        if value != usual.get(name, value)
    }


def add(folders: list[Path]) -> None:
    """Keep a run's small files. Its ranks stay out, so their breakdown is stored instead."""
    for row in (row for rows in gather(folders, floor=False).tables.values() for row in rows):
        for run in row.runs:
            config, alone = run.config, Row(row.label, row.data)
            words = [config["model.name"], config["data.name"]]
            words += ["tuned"] * (config["recipe"] == "tuned")
            words += [f"{k.split('.')[-1]}_{v}" for k, v in changes(config).items()]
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
    changed = changes(config)
    variant = [f"{k.split('.')[-1]}={v}" for k, v in changed.items() if k.startswith("model.")]
    name = " ".join([config["model.name"], *["(tuned)"] * (config["recipe"] == "tuned"), *variant])
    return name, " ".join(f"--{name} {value}" for name, value in changed.items())


def tables() -> dict[str, str]:
    gathered = gather([RESULTS], floor=False).tables
    scores, headline = [], {}
    for data, title in DATA.items():
        rows, cells = gathered.get(data, []), []
        records = zip(summarise(rows, 20, None), rows, strict=True)
        for record, row in sorted(records, key=lambda each: -each[0]["P@20"]):
            (name, arguments), published = describe(row), pair(record, " published")
            spread = f" ± {pair(record, ' sd')}" * (record["seeds"] > 1)
            epochs = f"{record['epochs']:.2g}" if record["epochs"] else ""
            measured = [pair(record) + spread, published, pair(parts(row), " new")]
            cells.append([name, *measured, str(record["seeds"]), epochs, arguments])
            cell = pair(record) + f" ({published})" * bool(published)
            headline.setdefault(name, {}).setdefault(data, cell)
        header = [title, "Measured", "Published", "On new targets", "Seeds", "Epochs", "ARGS"]
        scores.append(Table("", header, cells).markdown())
    names = [name for model in HEADLINE for name in (f"{model} (tuned)", model) if name in headline]
    cells = [[name, *(headline[name].get(data, "") for data in DATA)] for name in names]
    header = ["P@20 / MRR@20 (published)", *DATA.values()]
    return {"scores": "\n".join(scores), "headline": Table("", header, cells).markdown()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="folders of runs or studies")
    parser.add_argument("--check", action="store_true", help="only say if a page is out of date")
    options = parser.parse_args()
    if options.runs:
        add(options.runs)
    made = tables()
    for page in (HERE.parent / "README.md", HERE.parent / "docs" / "results.md"):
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
