"""What the terminal shows. Users' text goes through `Text`, so that it is never read as markup."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from lightning_sbr.data import SessionData
    from lightning_sbr.data.split import Step


def note(message: str) -> None:
    """Tell the user, on standard error: standard output is for results."""
    Console(stderr=True).print(Text(_printable(message)), soft_wrap=True)


def show_table(
    header: Iterable[str], rows: Iterable[Iterable[Any]], *, numbers: bool = True, caption: str = ""
) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for place, name in enumerate(header):
        table.add_column(
            Text(_printable(name)),
            justify="right" if place and numbers else "left",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(_spell(cell)) for cell in row))
    Console().print(table)
    if caption:
        Console().print(Text(_printable(caption)))


def show_reading(columns: Mapping[str, str] | None, steps: Iterable["Step"]) -> None:
    """What each column of a user's tables was taken to be, and what was dropped from them."""
    if columns:
        for role, column in columns.items():
            note(f"  {role}: {column}")
        for step in steps:
            if step.clicks:
                note(f"  dropped {step.clicks:,} rows: {step.dropped}")


def show_data(name: str, data: "SessionData") -> None:
    """The columns and what each step dropped, then the counts beside the papers'."""
    counts, published = data.split.summary(), data.published_counts
    if columns := counts.pop("columns", None):
        show_table(["taken as", "column"], columns.items(), numbers=False)
    if data.split.steps:
        show_table(["dropped", "clicks", "sessions"], data.split.steps)
    rows = ((key.replace("_", " "), value, published.get(key, "")) for key, value in counts.items())
    show_table([name, "", "published" if published else ""], rows)
    if data.counts_differ:
        note("The counts differ from the published ones, so scores cannot be compared with theirs.")


def show_scores(title: str, parts: Mapping[str, Mapping[str, Any]]) -> None:
    names = [name for name in next(iter(parts.values())) if name != "unscored_targets"]
    show_table([title, *names], ([part, *map(scores.get, names)] for part, scores in parts.items()))
    Console().print("Scores are in percent. P@K is the hit rate.", highlight=False)
    test = parts.get("test", {})
    if unscored := test.get("unscored_targets"):
        name = [name for name in names if name.startswith("P@")][-1]
        diluted = test[name] * test["examples"] / (test["examples"] + unscored)
        Console().print(
            f"{unscored:,} more test targets are items unseen in training, and are not scored. "
            f"With them as misses, {name} is {diluted:.2f}.",
            highlight=False,
            soft_wrap=True,
        )


def show_results(results: Mapping[str, Any], folder: Path) -> None:
    """The closing table of a run."""
    if parts := {part: results[part] for part in ("validation", "test") if results[part]}:
        data = Path(results["data"]).name + (" (generated)" if results["data"] == "demo" else "")
        show_scores(f"{results['model']} on {data}", parts)
    facts = [f"{results['seconds']:,.0f} s"]
    if results["epochs"]:
        facts += [
            f"{results['epochs']} epoch{'s' * (results['epochs'] > 1)}",
            f"{results['train_examples_per_s']:,.0f} examples/s",
        ]
    Console().print(Text(f"{', '.join(facts)}. The run is in {folder}"), soft_wrap=True)


def _spell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
    return "" if value is None else _printable(str(value))


def _printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
