"""The `sbr` command. Each command imports what it needs, so that `sbr --help` answers at once."""
# ruff: noqa: PLC0415

import argparse
import inspect
import json
import sys
from collections.abc import Callable, Sequence

from lightning_sbr import __version__
from lightning_sbr.errors import UserError

DATA_HELP = "a data set's name, or a folder that holds a prepared split"


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    options, rest = parser.parse_known_args(argv)
    options.settings = rest
    if rest and options.command not in (_train, _data, _check):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        options.command(options)
    except (UserError, OSError) as error:
        print(f"sbr: error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _train(options: argparse.Namespace) -> None:
    """Train a model, test it and write a run folder."""
    from lightning_sbr.config import combine, resolve
    from lightning_sbr.training import resume, train

    chosen = {"model": options.model, "data": options.data, "recipe": options.recipe}
    chosen |= {"ks": options.ks} if options.ks else {}
    if options.help:
        options.parser.print_help()
        resolve(combine(options.config, chosen), ["--help"])
    elif options.resume is None:
        train(out=options.out, config=options.config, arguments=options.settings, **chosen)
    elif options.out or options.config:
        raise UserError(
            "A resumed run keeps its folder and settings: leave out --out and --config."
        )
    else:
        resume(options.resume, arguments=options.settings, **chosen)


def _data(options: argparse.Namespace) -> None:
    """Prepare a data set and show its counts."""
    from lightning_sbr.config import resolve
    from lightning_sbr.data import open_data
    from lightning_sbr.display import show_data

    data = open_data(**resolve({"data": options.data}, options.settings).data)
    if options.json:
        steps = [step._asdict() for step in data.split.steps]
        more = {"published": data.published_counts, "steps": steps}
        print(json.dumps(data.split.summary() | more, indent=2))
    else:
        show_data(options.data, data)


def _check(options: argparse.Namespace) -> None:
    """Check that a model, such as your own, does what every model must."""
    from lightning_sbr.contract import check

    passed = True
    for title, failure in check(options.model, options.settings):
        print(f"FAIL  {title}: {failure}" if failure else f"ok    {title}", flush=True)
        passed &= not failure
    sys.exit(0 if passed else 1)


def _evaluate(options: argparse.Namespace) -> None:
    """Score a saved run again."""
    from lightning_sbr.display import show_scores
    from lightning_sbr.evaluation import evaluate

    scores = evaluate(options.run, options.data, model=options.model, ks=options.ks)
    if options.json:
        print(json.dumps(scores, indent=2))
    else:
        show_scores(options.run, {"test": scores})


def _models(options: argparse.Namespace) -> None:
    """List the models."""
    from lightning_sbr.display import show_table
    from lightning_sbr.models import MODELS

    rows = ((name, str(inspect.getdoc(kind)).splitlines()[0]) for name, kind in MODELS.items())
    show_table(["model", ""], rows, numbers=False)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sbr", description="Session-based recommendation.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(command: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            command.__name__.lstrip("_"),
            help=command.__doc__,
            description=command.__doc__,
            allow_abbrev=False,
            add_help=command is not _train,  # its settings depend on the model and the data
        )
        sub.set_defaults(command=command, parser=sub)
        return sub

    train = add(_train)
    train.add_argument("-h", "--help", action="store_true", help="show every setting of the model")
    train.add_argument(
        "--model", help="a name from `sbr models`, or module.Class (default: srmgnn)"
    )
    train.add_argument("--data", help=f"{DATA_HELP} (default: demo)")
    train.add_argument("--recipe", help="a named set of settings (default: paper)")
    train.add_argument("--out", metavar="DIR", help="a new folder (default: the next under runs/)")
    train.add_argument("--config", metavar="YAML", help="settings, such as a run's config.yaml")
    train.add_argument("--resume", metavar="RUN", help="go on with an interrupted run")

    data = add(_data)
    data.add_argument("data", help=f"{DATA_HELP}; options such as --data.folder DIR may follow")

    evaluate = add(_evaluate)
    evaluate.add_argument("run", help="the run folder")
    evaluate.add_argument("--data", help="another split of the same items (default: the run's own)")
    evaluate.add_argument("--model", help="module.Class, to allow the import of your own model")

    for sub in (train, evaluate):
        sub.add_argument("--ks", type=int, nargs="+", metavar="K", help="the K of P@K and MRR@K")
    for sub in (data, evaluate):
        sub.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add(_models)
    add(_check).add_argument("model", help="a name or module.Class; `--model.dim 8` may follow")
    return parser
