"""A W&B workspace for this project's runs, as code."""

import os
import re

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as ws

from lightning_sbr.errors import UserError
from lightning_sbr.tracking import project_name

METRICS = ("P@20", "MRR@20")
MODEL = "label"  # in each run's config: the model, its recipe and variant, and the data
SWEPT = ("model.dim", "batch_size", "optimizer.lr", "scoring.cosine", "scoring.dropout")


def workspace(entity: str, project: str, data: str | None = None) -> ws.Workspace:
    """The leaderboard, curves, sweeps and throughput; of one data set, if it is given."""

    def bars(title: str, metric: str) -> panels.BarPlot:
        metrics = [panels.SummaryMetric(metric)]
        return panels.BarPlot(title=title, metrics=metrics, groupby=MODEL, groupby_aggfunc="mean")

    def curve(stage: str, metric: str) -> panels.LinePlot:
        y = f"{stage}/{metric}"
        return panels.LinePlot(
            title=y, x=f"{stage}/epoch", y=[y], groupby=MODEL, groupby_rangefunc="stddev"
        )

    # Sweeps are read on validation, so that no test score chooses a setting.
    judged = panels.SummaryMetric(f"validation/{METRICS[1]}")
    axes = [*map(panels.Config, SWEPT), judged]
    sections = {
        "Leaderboard": [
            *(bars(f"test {metric}", f"test/{metric}") for metric in METRICS),
            panels.WeavePanelSummaryTable(table_name="results"),
        ],
        "Curves": [
            *(curve("select", f"val/{metric}") for metric in METRICS),
            *(curve(stage, "loss") for stage in ("select", "refit")),
        ],
        "Sweeps": [
            panels.ParallelCoordinatesPlot(
                columns=[panels.ParallelCoordinatesPlotColumn(metric=axis) for axis in axes]
            ),
            panels.ParameterImportancePlot(with_respect_to=judged.name),
        ],
        "Throughput": [
            bars("training examples per second", "train_examples_per_s"),
            bars("ranked examples per second", "test_examples_per_s"),
            bars("peak memory in GB", "peak_memory_gb"),
        ],
    }
    return ws.Workspace(
        entity=entity,
        project=project,
        name=re.sub(r"[^\w.-]+", " ", f"lightning_sbr {data or 'overview'}"),  # W&B bars symbols
        sections=[ws.Section(name=n, panels=list(p), is_open=True) for n, p in sections.items()],
        runset_settings=ws.RunsetSettings(
            filters=f"SummaryMetric('data') == {_literal(data)}" if data else "",
            groupby=[ws.Config("data.name"), ws.Config(MODEL)],
            order=[ws.Ordering(ws.Summary(f"test/{METRICS[0]}"), ascending=False)],
        ),
    )


def _literal(text: str) -> str:
    """Wholly escaped, as the library rewrites a filter's operators even between quotes."""
    return "'" + "".join(f"\\U{ord(character):08x}" for character in text) + "'"


def publish(entity: str | None, project: str | None, data: str | None) -> str:
    """Save the workspace as a new view of the project, and return its address."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        if not wandb.login(prompt=False, verify=False):
            raise UserError("A dashboard lives on W&B's server. Log in first: wandb login")
        entity = entity or os.environ.get("WANDB_ENTITY") or wandb.Api().default_entity
        return str(workspace(str(entity), project_name(project), data).save().url)
    except UserError:
        raise
    except Exception as error:  # W&B's failures are of many kinds
        raise UserError(f"W&B did not save the dashboard: {error}") from error
