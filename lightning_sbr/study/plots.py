"""A report's plots, as SVG."""

import io
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, product

import matplotlib as mpl
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lightning_sbr.settings import name_with
from lightning_sbr.study.floor import FLOOR
from lightning_sbr.study.gathering import Row
from lightning_sbr.study.summary import Record

STYLE = {
    "text.parse_math": False,  # a $ in a name is a $
    "svg.fonttype": "none",
    "svg.hashsalt": "sbr",  # the same plot is the same file
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
}
MAX_CURVES, LABEL_LENGTH = 20, 45


def plots(rows: list[Row], records: list[Record], k: int) -> dict[str, str]:
    """By name, those that the rows have something to show in."""
    metrics = [f"P@{k}", f"MRR@{k}"]
    done = [(row, record) for row, record in zip(rows, records, strict=True) if row.runs]
    if not done:
        return {}
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        figures = {"scores": _scores(done, metrics), "curves": _curves(rows, metrics)}
        figures["sweep"] = _sweep(done, metrics)
        return {name: _svg(figure) for name, figure in figures.items() if figure}


def _pair(height: float, **options: bool) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(9, height), layout="constrained")
    return figure, list(figure.subplots(1, 2, **options))  # type: ignore[call-overload]


def _scores(done: list[tuple[Row, Record]], metrics: list[str]) -> Figure:
    done = sorted(done, key=lambda each: each[1][metrics[0]])
    figure, pair = _pair(1.1 + 0.25 * len(done), sharey=True)
    places, records = range(len(done)), [record for _, record in done]
    for axes, metric in zip(pair, metrics, strict=True):
        errors = [record[f"{metric} sd"] or 0 for record in records]
        axes.barh(
            places,
            [r[metric] for r in records],
            0.6,
            xerr=errors,
            color="#7aa6d0",
            label="measured",
        )
        published = [record.get(f"{metric} published", float("nan")) for record in records]
        if any(f"{metric} published" in record for record in records):
            axes.plot(published, places, "D", color="#c2410c", markersize=4, label="published")
        for floor in [record for row, record in done if row.results[0]["model"] == FLOOR][:1]:
            axes.axvline(floor[metric], color="0.3", linestyle=":", label="S-POP")
        axes.set_xlabel(f"test {metric}")
    pair[0].set_yticks(places, [row.name[:LABEL_LENGTH] for row, _ in done])
    figure.legend(*pair[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


def _curves(rows: list[Row], metrics: list[str]) -> Figure | None:
    """Of each row's first seed."""
    files = {row.name: run.curves_file for row in rows for run in row.runs[:1]}
    frames = {name: pl.read_csv(file.read_bytes()) for name, file in files.items() if file.exists()}
    names = [name for name, frame in frames.items() if f"val/{metrics[0]}" in frame.columns]
    if not (names := names[:MAX_CURVES]):
        return None
    figure, pair = _pair(3.6)
    for axes, metric in zip(pair, metrics, strict=True):
        for name, style in zip(names, _styles(), strict=False):
            curve = frames[name].filter(stage="select")
            axes.plot(curve["epoch"], curve[f"val/{metric}"], style, markersize=3)
        axes.set(xlabel="epoch", ylabel=f"validation {metric}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(figure, pair[0], names)
    return figure


def _sweep(done: list[tuple[Row, Record]], metrics: list[str]) -> Figure | None:
    """Along the last setting that the study varies, with a line for each value of the others."""
    lines: dict[str, dict[str, Record]] = defaultdict(dict)
    setting = next((list(row.varied)[-1] for row, _ in done if row.varied), None)
    for row, record in done:
        if setting in row.varied:
            others = {name: value for name, value in row.varied.items() if name != setting}
            lines[name_with(row.label, others)][str(row.varied[setting])] = record
    if not lines:
        return None
    figure, pair = _pair(3.2)
    for axes, metric in zip(pair, metrics, strict=True):
        for points, style in zip(lines.values(), _styles(), strict=False):
            axes.plot(list(points), [record[metric] for record in points.values()], style)
        axes.set(xlabel=setting, ylabel=f"test {metric}")
    _legend(figure, pair[0], list(lines))
    return figure


def _styles() -> Iterator[str]:
    return cycle(f"C{colour}{line}" for line, colour in product(["o-", "s--"], range(10)))


def _legend(figure: Figure, axes: Axes, names: list[str]) -> None:
    figure.legend(axes.lines, [name[:LABEL_LENGTH] for name in names], loc="outside right upper")


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
    )
    return text.getvalue()
