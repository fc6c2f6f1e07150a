"""Rewrite the tables of measured scores in the README and the manual from results/."""

import re
import sys
from pathlib import Path

from lightning_sbr.study.gathering import Row, gather
from lightning_sbr.study.summary import summarise
from lightning_sbr.study.tables import Table

HERE = Path(__file__).resolve().parent
DATA = {"diginetica": "Diginetica", "yoochoose1_64": "Yoochoose 1/64", "tmall": "Tmall"}
HEADLINE = ("rerank", "repeatattn", "srmgnn", "ssgnn", "dsetrec", "srgnn", "spop")


def pair(record: dict, suffix: str = "") -> str:
    names = [f"{metric}@20{suffix}" for metric in ("P", "MRR")]
    return " / ".join(f"{record[name]:.2f}" for name in names if record.get(name) is not None)


def command(row: Row) -> str:
    config = row.runs[0].config
    words = [f"MODEL={config['model.name']}", f"DATA={row.data}"]
    words += ["RECIPE=tuned"] * (config["recipe"] == "tuned")
    if not config["select"]:
        words.append(f"ARGS='--select false --trainer.max_epochs {config['trainer.max_epochs']}'")
    return " ".join(words)


def tables() -> dict[str, str]:
    gathered = gather([HERE / "results"], floor=False).tables
    scores, headline = [], {}
    for data, title in DATA.items():
        rows = gathered.get(data, [])
        ranked = sorted(
            zip(summarise(rows, 20, None), rows, strict=True), key=lambda r: -r[0]["P@20"]
        )
        cells = [
            [
                row.name,
                pair(record),
                pair(record, " published"),
                str(record["seeds"]),
                f"{record['epochs']:g}" if record["epochs"] else "",
                command(row),
            ]
            for record, row in ranked
        ]
        header = [title, "Measured", "Published", "Seeds", "Epochs", "make train"]
        scores.append(Table("", header, cells).markdown())
        for record, row in ranked:
            published = pair(record, " published")
            cell = pair(record) + (f" ({published})" if published else "")
            headline.setdefault(row.name, {})[data] = cell
    names = [name for model in HEADLINE for name in headline if name.split()[0] == model]
    cells = [[name, *(headline[name].get(data, "") for data in DATA)] for name in names]
    header = ["P@20 / MRR@20 (published)", *DATA.values()]
    return {"scores": "\n".join(scores), "headline": Table("", header, cells).markdown()}


def main() -> None:
    made = tables()
    for page in (HERE.parent / "README.md", HERE.parent / "docs" / "results.md"):
        before = page.read_text(encoding="utf-8")
        after = re.sub(
            r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
            lambda found: f"{found[1]}\n{made[found[2]]}\n{found[3]}",
            before,
            flags=re.S,
        )
        if after != before and "--check" in sys.argv:
            sys.exit(f"{page.name} is out of date. Run `make results`.")
        elif after != before:
            page.write_text(after, encoding="utf-8")


if __name__ == "__main__":
    main()
