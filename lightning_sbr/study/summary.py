"""The numbers of one data set's table: a record per row."""

from statistics import fmean, stdev
from typing import Any

import numpy as np
import polars as pl

from lightning_sbr.errors import UserError
from lightning_sbr.study.gathering import Row
from lightning_sbr.study.significance import holm, paired_p_values

SHORT = 5  # clicks, as in the papers
PARTS = ("short", "long", "repeat", "new", "head", "middle", "tail")
COSTS = ("parameters", "epochs", "seconds_per_epoch", "peak_memory_gb", "peak_gpu_memory_gb")

Record = dict[str, Any]


def summarise(rows: list[Row], k: int, baseline: Row | None) -> list[Record]:
    records: list[Record] = []
    by_session = {}
    for row in rows:
        record: Record = {"data": row.data, "model": row.name, "seeds": len(row.runs)}
        record |= _scores(row, k)
        if row.runs and all(run.ranks_file.exists() for run in row.runs):
            examples = _examples(row, k)
            record |= _breakdown(examples, k)
            sums = examples.group_by("session").agg(pl.col("P", "MRR").sum(), pl.len())
            by_session[row.name] = sums.sort("session").drop("session").to_numpy()
        records.append(record | {"gaps": row.gaps})

    if baseline is not None and baseline.runs:
        base = records[rows.index(baseline)]
        others = [record for record in records if record is not base and record["seeds"]]
        metrics = f"P@{k}", f"MRR@{k}"
        for record in others:
            record |= {f"{m} gain": 100 * (record[m] / base[m] - 1) for m in metrics if base[m]}
        paired = [record for record in others if record["model"] in by_session]
        if paired and baseline.name in by_session:
            theirs = by_session[baseline.name]
            differences = np.hstack([(by_session[r["model"]] - theirs)[:, :2] for r in paired])
            p_values = holm(paired_p_values(differences, theirs[:, 2])).reshape(-1, 2).tolist()
            for record, pair in zip(paired, p_values, strict=True):
                record |= {f"{metric} p": p for metric, p in zip(metrics, pair, strict=True)}
    return records


def _scores(row: Row, k: int) -> Record:
    record: Record = {}
    for run, results in zip(row.runs, row.results, strict=True):
        if f"P@{k}" not in results["test"]:
            raise UserError(f"{run.folder} has no scores at K = {k}. Choose another with -k.")
    for name in row.results[0]["test"] if row.results else ():
        values = [results["test"].get(name) for results in row.results]
        if "@" in name and None not in values:
            record |= {name: fmean(values), f"{name} sd": stdev(values) if values[1:] else None}
    if row.published and k == 20:
        record["P@20 published"], record["MRR@20 published"] = row.published
    for name in ("coverage", *COSTS):
        values = [results[name] for results in row.results if results.get(name)]
        record[name] = fmean(values) if values else None
    return record


def _examples(row: Row, k: int) -> pl.DataFrame:
    """Each test example's gains in percent, as the mean over the seeds."""
    frames = []
    for run in row.runs:
        try:
            frames.append(pl.read_parquet(run.ranks_file, glob=False))
        except pl.exceptions.PolarsError as error:
            raise UserError(f"{run.ranks_file} is damaged: {error}") from error
    ranks = np.stack([frame["rank"].fill_null(0).to_numpy() for frame in frames]).clip(max=k + 1)
    places = np.arange(1, k + 1)
    gains = {"P": np.ones(k), "MRR": 1 / places, "NDCG": 1 / np.log2(places + 1)}
    means = {name: 100 * np.pad(gain, 1)[ranks].mean(0) for name, gain in gains.items()}
    return max(frames, key=lambda frame: frame.width).with_columns(**means)


def _breakdown(examples: pl.DataFrame, k: int) -> Record:
    parts = {"short": pl.col("length") <= SHORT, "long": pl.col("length") > SHORT}
    if "repeat" in examples.columns:  # format 1 has neither column
        clicks = pl.col("popularity")
        low, high = (examples["popularity"].quantile(share) for share in (1 / 3, 2 / 3))
        parts |= {"repeat": pl.col("repeat"), "new": ~pl.col("repeat"), "head": clicks > high}
        parts |= {"middle": clicks.is_between(low, high, "right"), "tail": clicks <= low}
    return examples.select(
        pl.col("NDCG").mean().alias(f"NDCG@{k}"),
        *(
            pl.col(metric).filter(within).mean().alias(f"{metric}@{k} {part}")
            for part, within in parts.items()
            for metric in ("P", "MRR")
        ),
    ).row(0, named=True)
