"""From runs to the tables of a paper."""

import base64
import html
import re
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import polars as pl

from lightning_sbr.display import note, show_table
from lightning_sbr.errors import UserError, suggest
from lightning_sbr.files import write_spreadsheet, write_text
from lightning_sbr.study.gathering import Gathered, Row, gather
from lightning_sbr.study.summary import PARTS, SHORT, Record, summarise
from lightning_sbr.study.tables import Table, markdown_text

LATEX_START = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
"""
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em;
  color: #1c1c1c; background: #fff }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc } p { color: #555; font-size: 13px }
div { overflow-x: auto } img { max-width: 100%; display: block; margin: 1em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { padding: .2em .7em; text-align: right; white-space: nowrap }
th { border-bottom: 1px solid #555 } tr:nth-child(even) { background: #f4f6f8 }
th:first-child, td:first-child { text-align: left }
"""

Column = Callable[[Record], str]


def report(
    runs: Sequence[str | PathLike[str]],
    out: str | PathLike[str] | None = None,
    *,
    baseline: str | None = None,
    k: int | None = None,
) -> "Report":
    """Report on the folders of runs or studies, as `sbr report` does.

    Args:
        out: A folder for report.md, .csv, .tex and .html, and the plots.
        baseline: The row that gains and significance refer to; by default each table's first.
        k: The K of the main scores; by default 20, or else the first run's largest.
    """
    made = Report(gather([runs] if isinstance(runs, str | PathLike) else runs), baseline, k)
    if out is not None:
        made.write(Path(out).expanduser())
    return made


class Report:
    def __init__(self, runs: Gathered, baseline: str | None = None, k: int | None = None) -> None:
        self.title, self.rows = runs.title, runs.tables
        rows = [row for table in self.rows.values() for row in table]
        scored: Record = next((results["test"] for row in rows for results in row.results), {})
        ks = [int(name[2:]) for name in scored if name.startswith("P@")]
        self.k = k or (20 if 20 in ks else max(ks, default=20))
        wanted = baseline or runs.baseline
        if wanted and not any(wanted in (row.name, row.label) for row in rows):
            names = list(dict.fromkeys(row.name for row in rows))
            raise UserError(f"There is no row {wanted!r}.{suggest(wanted, names)} Rows: {names}")
        self.baselines = {data: _baseline(table, wanted) for data, table in self.rows.items()}
        self.records = {
            data: summarise(table, self.k, self.baselines[data])
            for data, table in self.rows.items()
        }
        self.failures = [
            f"{row.name} on {row.data} {gap}"
            for row in rows
            for gap in row.gaps
            if gap.startswith("failed")
        ]

    def frame(self) -> pl.DataFrame:
        """Every number of the report, with a row per data set and model."""
        records = [record for table in self.records.values() for record in table]
        records = [record | {"gaps": "; ".join(record["gaps"])} for record in records]
        frame = pl.DataFrame(records, infer_schema_length=None)
        return frame.with_columns(pl.col(pl.Null).cast(pl.Float64))

    def scores(self, data: str) -> Table:
        metrics, baseline = (f"P@{self.k}", f"MRR@{self.k}"), self.baselines[data]
        columns: dict[str, Column] = {metric: _mean(metric) for metric in metrics}
        columns["published"] = _joined("{:.2f}", *(f"{metric} published" for metric in metrics))
        columns["gain"] = _joined("{:+.2f}%", *(f"{metric} gain" for metric in metrics))
        columns["p"] = lambda record: _joined("{:.3f}", *(f"{m} p" for m in metrics))(
            record
        ).replace("0.000", "<0.001")
        columns["seeds"] = _seeds
        seeded = any(len(row.runs) > 1 for row in self.rows[data])
        spread = ", with their deviation over seeds" * seeded
        caption = f"Test scores in percent{spread}. P is the hit rate."
        if baseline and len(self.rows[data]) > 1:
            caption += (
                f" Gains are over {baseline.name}; p is from resampling test sessions, with "
                "Holm's correction."
            )
        table = self._table(data, "", columns, caption)
        for column, metric in enumerate(metrics, 1):
            values = [record.get(metric, -1) for record in self.records[data]]
            table.bold |= {
                (n, column) for n, value in enumerate(values) if value == max(values) >= 0
            }
        return table

    def tables(self, data: str) -> list[Table]:
        k, records = self.k, self.records[data]
        parts = {part: _joined("{:.2f}", f"P@{k} {part}", f"MRR@{k} {part}") for part in PARTS}
        explained = (
            f"P@{k} / MRR@{k}. A short prefix has up to {SHORT} clicks, and a repeat is a target "
            "that its session has clicked before. Head, middle and tail are thirds of the targets, "
            "by their training clicks."
        )
        other = [name for record in records for name in record if re.fullmatch(r"\w+@\d+", name)]
        more = {
            name: _joined("{:.2f}", name) for name in other if name not in (f"P@{k}", f"MRR@{k}")
        }
        more["coverage"] = _joined("{:.1f}%", "coverage")
        more["parameters"] = _joined("{:,.0f}", "parameters")
        more["epochs"] = _joined("{:.3g}", "epochs")
        more["s / epoch"] = _joined("{:,.1f}", "seconds_per_epoch")
        more["memory"] = _joined("{:.2f} GB", "peak_memory_gb")
        more["GPU memory"] = _joined("{:.2f} GB", "peak_gpu_memory_gb")
        costs = (
            "Coverage is the share of the catalogue that is ever among the best items, at the "
            "run's largest K. Times and peak memory depend on the machine of each run."
        )
        tables = [
            self._table(data, " by kind of example", parts, explained, finished=True),
            self._table(data, ", other measures", more, costs, finished=True),
        ]
        return [self.scores(data), *(table for table in tables if table.header[1:])]

    def _table(
        self,
        data: str,
        title: str,
        columns: dict[str, Column],
        caption: str,
        *,
        finished: bool = False,
    ) -> Table:
        records = [record for record in self.records[data] if record["seeds"] or not finished]
        filled = {name: cell for name, cell in columns.items() if any(map(cell, records))}
        rows = [
            [record["model"], *(cell(record) for cell in filled.values())] for record in records
        ]
        generated = any(each["data"] == "demo" for row in self.rows[data] for each in row.results)
        return Table(
            f"{data}{' (generated)' * generated}{title}", ["model", *filled], rows, caption
        )

    def show(self, *, everything: bool = False) -> None:
        for data in self.rows:
            for table in self.tables(data) if everything else [self.scores(data)]:
                show_table([table.title, *table.header[1:]], table.rows, caption=table.caption)
        for failure in self.failures:
            note(failure)

    def write(self, folder: Path) -> None:
        """Replace the report in `folder`."""
        markdown, page = (
            [f"# {markdown_text(self.title)}\n"],
            [f"<h1>{html.escape(self.title)}</h1>"],
        )
        latex = [LATEX_START]
        for number, data in enumerate(self.rows, 1):
            page.append(f"<h2>{html.escape(data)}</h2>")
            for table in self.tables(data):
                markdown += [f"## {markdown_text(table.title)}\n", table.markdown()]
                markdown.append(markdown_text(table.caption) + "\n")
                latex.append(table.latex())
                page.append(table.html())
            latex.append("\\clearpage")
            for name, svg in self._plots(data).items():
                write_text(svg, folder / f"{number}-{name}.svg")
                markdown.append(f"![{name}]({number}-{name}.svg)\n")
                source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
                page.append(f'<img alt="{name}" src="{source}">')
        markdown += [f"- {markdown_text(failure)}" for failure in self.failures]
        page[1:1] = [f"<p>{html.escape(failure)}</p>" for failure in self.failures]
        head = (
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width">\n'
            f"<title>{html.escape(self.title)}</title>\n<style>{STYLE}</style>"
        )
        write_text("\n".join(markdown), folder / "report.md")
        write_text("\n".join([*latex, "\\end{document}\n"]), folder / "report.tex")
        write_text("\n".join([head, *page]), folder / "report.html")
        write_spreadsheet(self.frame(), folder / "report.csv")
        note(f"The report is in {folder}")

    def _plots(self, data: str) -> dict[str, str]:
        if find_spec("matplotlib") is None:
            note("The plots are left out. They need matplotlib: pip install '.[study]'")
            return {}
        from lightning_sbr.study.plots import plots  # noqa: PLC0415

        return plots(self.rows[data], self.records[data], self.k)


def _baseline(rows: list[Row], wanted: str | None) -> Row | None:
    return next((row for row in rows if row.runs and wanted in (None, row.name, row.label)), None)


def _mean(metric: str) -> Column:
    return lambda record: " ± ".join(
        f"{record[name]:.2f}" for name in (metric, f"{metric} sd") if record.get(name) is not None
    )


def _joined(spelling: str, *names: str) -> Column:
    return lambda record: " / ".join(
        spelling.format(record[name]) for name in names if record.get(name) is not None
    )


def _seeds(record: Record) -> str:
    gaps = Counter(gap.partition(":")[0] for gap in record["gaps"])
    if not record["seeds"] and len(gaps) == 1:
        return str(next(iter(gaps)))
    return ", ".join([str(record["seeds"]), *(f"{count} {gap}" for gap, count in gaps.items())])
