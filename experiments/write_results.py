"""Add finished runs to results/, and rewrite the README's and the manual's tables and plots."""

import argparse
import json
import re
import shutil
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean

from lightning_sbr.config import changes
from lightning_sbr.files import write_json, write_text
from lightning_sbr.folder import RunFolder
from lightning_sbr.models import MODELS
from lightning_sbr.study.gathering import Row, gather
from lightning_sbr.study.identity import identity
from lightning_sbr.study.plan import Job, Study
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
SLOW = {"dhcn"}  # its batch may be larger, as a run at the recipe's takes hours
HEADLINE = ("rerank", "repeatattn", "srmgnn", "ssgnn", "dsetrec", "srgnn", "spop")
PAPERS = ("srmgnn", "ssgnn", "dsetrec")
METRICS = ("P", "MRR")


def spelt_changes(config: dict) -> dict[str, str]:
    return {name: json.dumps(value).strip('"') for name, value in changes(identity(config)).items()}


def add(folders: list[Path]) -> None:
    """Keep a run's small files. Its ranks stay out, so their breakdown is stored instead."""
    for row in (row for rows in gather(folders, floor=False).tables.values() for row in rows):
        if row.data not in DATA:
            sys.exit(f"{row.name} was run on {row.data}, which is no benchmark.")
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
            names = [f"{metric}@20 {part}" for part in PARTS for metric in METRICS]
            write_json({name: round(record[name], 4) for name in names}, kept / "parts.json")


def pair(record: dict, suffix: str = "", k: int = 20) -> str:
    values = [record.get(f"{metric}@{k}{suffix}") for metric in METRICS]
    return " / ".join(f"{value:.2f}" for value in values if value is not None)


def parts(row: Row) -> dict[str, float]:
    files = [run.folder / "parts.json" for run in row.runs]
    stored = [json.loads(file.read_bytes()) for file in files if file.exists()]
    return {name: fmean(each[name] for each in stored) for name in stored[0]} if stored else {}


def recipes_own(rows: list[Row]) -> list[tuple[Row, str]]:
    """The rows that follow their recipe but for saving time, and the arguments that repeat each."""
    own = []
    for row in rows:
        config = row.runs[0].config
        allowed = FIXED_EPOCHS | ({"batch_size"} if config["model.name"] in SLOW else set())
        if (changed := spelt_changes(config)).keys() <= allowed:
            name = config["model.name"] + " (tuned)" * (config["recipe"] == "tuned")
            arguments = " ".join(f"--{key} {value}" for key, value in changed.items())
            own.append((replace(row, label=name), arguments))
    return with_further_seeds(own)


def with_further_seeds(own: list[tuple[Row, str]]) -> list[tuple[Row, str]]:
    """Seeds that were given the epochs which another seed selected join that seed's row."""
    joined = [(row, arguments) for row, arguments in own if not arguments]
    selecting = {row.name: place for place, (row, _) in enumerate(joined)}
    for row, arguments in (each for each in own if each[1]):
        place = selecting.get(row.name)
        if place is not None and adds_seeds(row, first := joined[place][0]):
            both = replace(first, runs=first.runs + row.runs, results=first.results + row.results)
            seeds = ", ".join(str(results["seed"]) for results in row.results)
            joined[place] = both, f"Seeds {seeds}: {arguments}"
        else:
            joined.append((row, arguments))
    return joined


def adds_seeds(row: Row, first: Row) -> bool:
    return not row.runs[0].config["select"] and all(
        ours["epochs"] == theirs["epochs"] and ours["seed"] != theirs["seed"]
        for ours, theirs in product(row.results, first.results)
    )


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


def run_of(job: Job, runs: list[tuple[dict, RunFolder]]) -> RunFolder | None:
    """The job's own run, or else the one that differs only in having its epochs fixed."""
    wanted, fixed = job.identity, []
    for settings, run in runs:
        differing = {name for name in wanted if settings.get(name) != wanted[name]}
        if not differing:
            return run
        fixed += [run] * ("select" in differing and differing <= FIXED_EPOCHS)
    if len(fixed) > 1:
        sys.exit(f"{fixed[0].folder} and {fixed[1].folder} could both stand for {job}. Keep one.")
    return fixed[0] if fixed else None


def ablation(path: Path, runs: list[tuple[dict, RunFolder]], *, draw: bool) -> str:
    """A study's table on each data set that has two rows to compare, and what it lacks."""
    study, planned = Study.read(path), defaultdict(list)
    for job in study.jobs:
        planned[job.data].append(row := Row(job.label, job.data, job.varied))
        if run := run_of(job, runs):
            row.add(run)
    begun = {data: rows for data, rows in planned.items() if sum(len(r.runs) for r in rows) > 1}
    untouched = " or ".join(DATA[data] for data in planned if data not in begun)
    command = f"`make reproduce STUDY={path.stem}`." + f" Not run on {untouched}." * bool(untouched)
    text = [f"### {study.title}\n", f"{command}\n"]
    for data, rows in begun.items():
        done, cells = [row for row in rows if row.runs], []
        for row, record in zip(done, summarise(done, 20, None), strict=True):
            epochs = f"{record['epochs']:g}" + ", fixed" * (not row.runs[0].config["select"])
            scores = [pair(record), pair(parts(row), " new"), pair(record, k=10)]
            cells.append([row.name, *scores, epochs])
        header = [DATA[data], "K = 20", "The same on new targets", "K = 10", "Epochs"]
        text.append(Table("", header, cells).markdown())
        if missing := [row.name.removeprefix(f"{row.label} ") for row in rows if not row.runs]:
            text.append(f"Rows not run: {', '.join(missing)}.\n")
        elif all(row.varied for row in rows):
            text.append(f"![{study.title}](plots/{path.stem}-{data}-sweep.svg)\n")
            if draw:
                plot(rows, ("sweep",), f"{path.stem}-{data}")
    return "\n".join(text)


def blocks(*, draw: bool) -> dict[str, str]:
    """The text for each marked place in the pages."""
    made = main_tables(gather([RESULTS], floor=False).tables, draw=draw)
    runs = [(identity(run.config), run) for run in RunFolder.all_in(RESULTS)]
    for paper in PAPERS:
        studies = sorted(HERE.glob(f"{paper}-*.yaml"))
        ablations = [path for path in studies if not path.stem.endswith(("-main", "-curves"))]
        made[paper] = "\n".join(ablation(path, runs, draw=draw) for path in ablations)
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
