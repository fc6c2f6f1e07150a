"""What each command does. Each imports what it needs, so that `sbr --help` answers at once."""
# ruff: noqa: PLC0415

import inspect
import json
import sys
from argparse import Namespace
from typing import Any

import lightning_sbr
from lightning_sbr.errors import UserError
from lightning_sbr.study import require_extra


def train(options: Namespace) -> None:
    """Train a model, test it and write a run folder."""
    from lightning_sbr.config import combine, resolve

    chosen = {"model": options.model, "data": options.data, "recipe": options.recipe}
    chosen, arguments = chosen | {"first": options.first}, _with_ks(options)
    if options.help:
        options.parser.print_help()
        resolve(combine(options.config, chosen), ["--help"])
    elif options.resume is None:
        lightning_sbr.train(out=options.out, config=options.config, arguments=arguments, **chosen)
    elif options.out or options.config:
        raise UserError(
            "A resumed run keeps its folder and settings: leave out --out and --config."
        )
    else:
        lightning_sbr.resume(options.resume, arguments=arguments, **chosen)


def data(options: Namespace) -> None:
    """Prepare a data set and show its counts."""
    from lightning_sbr.config import resolve
    from lightning_sbr.data import open_data
    from lightning_sbr.display import show_data

    opened = open_data(**resolve({"data": options.data}, options.settings).data)
    if options.json:
        steps = [step._asdict() for step in opened.split.steps]
        more = {"published": opened.published_counts, "steps": steps}
        print(json.dumps(opened.split.summary() | more, indent=2))
    else:
        show_data(options.data, opened)


def check(options: Namespace) -> None:
    """Check that a model, such as your own, does what every model must."""
    from lightning_sbr import contract

    passed = True
    for title, failure in contract.check(
        options.model, options.settings, first=options.first, recipe=options.recipe
    ):
        print(f"FAIL  {title}: {failure}" if failure else f"ok    {title}", flush=True)
        passed &= not failure
    sys.exit(0 if passed else 1)


def evaluate(options: Namespace) -> None:
    """Score a saved run again, or on newer clicks."""
    from lightning_sbr.display import show_scores

    scores = lightning_sbr.evaluate(
        options.run, options.data, model=options.model, ks=options.ks, arguments=options.settings
    )
    if options.json:
        print(json.dumps(scores, indent=2))
    else:
        show_scores(options.run, {"test": scores})


def recommend(options: Namespace) -> None:
    """Recommend the next items for one visitor, or for a file of them."""
    from lightning_sbr import answers
    from lightning_sbr.config import resolve
    from lightning_sbr.recommender import Recommender

    if options.out:
        answers.check_destination(options.out)
    items, rest = options.items, options.settings
    if options.sessions is None:  # argparse leaves over the items that follow an option
        named, dashed = (
            (rest[: rest.index("--")], rest[rest.index("--") + 1 :]) if "--" in rest else (rest, [])
        )
        if stray := [word for word in named if word.startswith("-")]:
            raise UserError(f"There is no option {stray[0]}. If it is an item, put -- before it.")
        items += named + dashed
    elif items or options.steps is not None:
        raise UserError("With --sessions, leave out the items and --steps.")

    recommender = Recommender.load(options.run, options.model, options.device)
    allowed = options.allowed and answers.read_allowed(options.allowed, recommender)
    filters: dict[str, Any] = {"exclude_seen": options.exclude_seen, "allowed": allowed}
    if options.sessions is not None:
        stored = {"name": options.sessions, **recommender.reading}
        reading = resolve({"data": stored}, rest).data
        found = recommender.recommend_all(reading.pop("name"), options.k, **filters, **reading)
    elif options.steps is not None:
        found = answers.as_frame(
            recommender.continue_session(items, options.steps, allowed=allowed)
        )
    else:
        found = answers.as_frame(recommender.recommend(items, options.k, **filters))

    if options.out:
        answers.write(found, options.out)
    elif options.json:
        print(answers.as_json(found))
    else:
        answers.show(found)
    answers.report_gaps(found)


def models(options: Namespace) -> None:
    """List the models."""
    from lightning_sbr.display import show_table
    from lightning_sbr.models import MODELS

    rows = ((name, str(inspect.getdoc(kind)).splitlines()[0]) for name, kind in MODELS.items())
    show_table(["model", ""], rows, numbers=False)


def compare(options: Namespace) -> None:
    """Carry out a study: models x data sets x seeds x settings."""
    from lightning_sbr.study import comparing

    shared = {"reuse": options.reuse, "arguments": _with_ks(options)}
    if options.dry_run:
        comparing.preview(options.study, options.out, **shared)
        return
    made = comparing.compare(options.study, options.out, jobs=options.jobs, **shared)
    made.show()
    sys.exit(1 if made.failures else 0)


def report(options: Namespace) -> None:
    """Make tables and plots from the folders of runs or studies."""
    made = lightning_sbr.report(options.runs, options.out, baseline=options.baseline, k=options.k)
    made.show(everything=options.all)


def tune(options: Namespace) -> None:
    """Search for a model's best settings on validation, and write them as a recipe."""
    require_extra("optuna")
    chosen = {name: getattr(options, name) for name in ("model", "data", "first", "recipe")}
    chosen |= {"trials": options.trials, "out": options.out}
    lightning_sbr.tune(**chosen, arguments=_with_ks(options))


def dashboard(options: Namespace) -> None:
    """Save a W&B workspace with the leaderboard, curves, sweeps and throughput."""
    require_extra("wandb_workspaces")
    from lightning_sbr.study.dashboard import publish

    print(publish(options.entity, options.project, options.data))


def _with_ks(options: Namespace) -> list[str]:
    """The further settings, and `--ks` as the list that their parser expects."""
    return [*options.settings, *([f"--ks={options.ks}"] if options.ks else [])]
