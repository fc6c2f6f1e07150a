"""The `sbr` command's options."""

import gc
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from lightning_sbr import __version__, commands
from lightning_sbr.errors import UserError

DATA_HELP = "a data set's name, a click log, or a folder of logs or with a prepared split"
DATA_OPTIONS = (
    "Options such as `--data.item sku` may follow. `sbr train --data DATA --help` lists them."
)
SETTINGS = "Settings such as `--model.dim 64` may follow, as for `sbr train`."


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    options, rest = parser.parse_known_args(argv)
    options.settings = rest
    if rest and options.parser.epilog is None:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        if options.command is not commands.report:  # which needs no torch
            _import_torch()
        options.command(options)
    except (UserError, OSError) as error:
        print(f"sbr: error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _import_torch() -> None:
    """Its objects last as long as the process, and searching them for garbage costs seconds."""
    if "torch" not in sys.modules:
        gc.disable()
        import_module("lightning_sbr.config")
        gc.freeze()
        gc.enable()


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="sbr", description="Session-based recommendation.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(command: Callable[[Namespace], None], more: str | None = None) -> Callable[..., object]:
        """Add a command, which takes further settings if `more` describes them."""
        sub = subparsers.add_parser(
            command.__name__,
            help=command.__doc__,
            description=command.__doc__,
            epilog=more,
            allow_abbrev=False,
            add_help=command is not commands.train,  # its settings depend on the model and the data
        )
        sub.set_defaults(command=command, parser=sub)
        return sub.add_argument

    train, data = add(commands.train, ""), add(commands.data, DATA_OPTIONS)
    evaluate, recommend = (
        add(commands.evaluate, DATA_OPTIONS),
        add(commands.recommend, DATA_OPTIONS),
    )
    compare, report = add(commands.compare, SETTINGS), add(commands.report)
    tune, dashboard = add(commands.tune, SETTINGS), add(commands.dashboard)
    add(commands.models)
    check = add(commands.check, SETTINGS)

    train("-h", "--help", action="store_true", help="show every setting of the model and the data")
    for option in (train, tune):
        option("--model", help="a name from `sbr models`, or module.Class (default: srmgnn)")
        option("--data", help=f"{DATA_HELP} (default: demo)")
    for option in (train, tune, check):
        option("--first", help="the model that rerank reorders (default: repeatattn)")
        option("--recipe", help="paper, tuned, or a file that `sbr tune` wrote")
    train("--out", metavar="DIR", help="a new folder (default: the next under runs/)")
    train("--config", metavar="YAML", help="settings, such as a run's config.yaml")
    train("--resume", metavar="RUN", help="go on with an interrupted run")

    data("data", help=DATA_HELP)
    check("model", help="a name or module.Class")

    for option in (evaluate, recommend):
        option("run", help="the run folder")
        option("--model", help="module.Class, to allow the import of your own model")
    evaluate("--data", help="a log of newer clicks, or a split (default: the run's own)")
    for option in (train, evaluate, tune, compare):
        option("--ks", type=int, nargs="+", metavar="K", help="the K of P@K and MRR@K")

    recommend("items", nargs="*", metavar="ITEM", help="the clicks so far, oldest first")
    recommend("-k", type=int, default=20, help="how many items (default: 20)")
    recommend("--sessions", type=_path, metavar="FILE", help="answer each session of this log")
    recommend("--exclude_seen", "--exclude-seen", action="store_true", help="no clicked items")
    recommend("--allowed", type=_path, metavar="FILE", help="choose among these items only")
    recommend("--steps", type=int, help="add the best new item, this many times over")
    recommend("--out", type=_path, metavar="FILE", help=".csv, .tsv, .parquet, .json or .jsonl")
    recommend("--device", choices=["cpu", "cuda"], default="cpu")
    for option in (data, evaluate, recommend):
        option("--json", action="store_true", help="print JSON instead of a table")

    compare("study", help="its YAML file")
    compare("--out", metavar="DIR", help="its folder (default: runs/<the file's name>)")
    compare("--jobs", type=int, help="runs at a time (default: one for each GPU, or one)")
    compare("--reuse", default="runs", metavar="DIR", help="take equal finished runs from here")
    compare("--dry_run", "--dry-run", action="store_true", help="train nothing; show what is left")

    report("runs", nargs="+", metavar="FOLDER", help="of a run, of a study, or that holds runs")
    report("--out", metavar="DIR", help="write report.md, .csv, .tex and .html here")
    report("--baseline", metavar="ROW", help="what gains refer to (default: the first row)")
    report("-k", type=int, help="the K of the main scores (default: 20)")
    report("--all", action="store_true", help="show the breakdowns and costs too")

    tune("--trials", type=int, default=20, help="in all, with those done already (default: 20)")
    tune("--out", metavar="DIR", help="its folder (default: runs/tune-<model>-<data>)")

    dashboard("--entity", help="default: your own")
    dashboard("--project", help="default: WANDB_PROJECT, or else lightning_sbr")
    dashboard("--data", help="show this data set's runs only")
    return parser
