import json
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest
import torch
from custom_models import Constant, Counting, Scripted, Typed

from lightning_sbr import Run, UserError, evaluate, train
from lightning_sbr.data import Demo
from lightning_sbr.models import MODELS


def weights(run):
    return torch.load(run.model_file, weights_only=True)["state_dict"]


@pytest.mark.parametrize("model", [*MODELS, Counting, Constant])
def test_case_9_a_moved_run_folder_loads_safely_and_scores_the_same(model, quick):
    run = train(model, **quick | {"trainer.max_epochs": 1})
    files = {"config.yaml", "model.ckpt", "results.json", "metrics.csv", "ranks.parquet"}
    assert {path.name for path in run.folder.iterdir()} == files
    assert torch.load(run.model_file, weights_only=True)["format"] == 2
    moved = Run(shutil.move(run.folder, "else where [1]"))
    assert evaluate(moved.folder) == moved.results["test"]


def test_scores_follow_from_ranks_and_ranks_from_the_saved_model(quick):
    run = train("srmgnn", **quick, ks=[1, 5])
    table, test = pl.read_parquet(run.ranks_file), Demo(200, 50).split.test
    starts, stops = test.examples()
    order = (
        run.load_model().score(test.prefixes(starts, stops)).argsort(descending=True, stable=True)
    )
    ranks = ((order == test.items[stops, None]).nonzero()[:, 1] + 1).tolist()
    assert table["rank"].to_list() == [rank if rank <= 5 else None for rank in ranks]
    expected = 100 * (1 / table["rank"]).sum() / len(table)
    assert run.results["test"]["MRR@5"] == pytest.approx(expected, abs=1e-3)
    assert run.results["test"]["examples"] == test.num_examples


@pytest.mark.parametrize("refit", [True, False])
def test_case_6_validation_chooses_the_epoch_whatever_the_test_set_prefers(
    write_split, quick, refit
):
    hundred = [[n, 101] for n in range(1, 101)]
    options = quick | {"data": write_split(hundred * 10, hundred), "trainer.max_epochs": 3}
    results = train(Scripted, **options, refit=refit).results
    assert results["epochs"] == 2
    assert results["validation"]["MRR@20"] == 30
    assert results["test"]["MRR@20"] == 25


def test_selection_stops_early_and_refitting_replays_its_rates_on_more_data(quick):
    options = quick | {"trainer.max_epochs": 30, "optimizer": {"decay_every": 2}}
    run = train("srgnn", **options, patience=2, min_gain=0.5)
    curves = pl.read_csv(run.curves_file)
    select, refit = (curves.filter(stage=stage) for stage in ("select", "refit"))
    assert len(select) - 2 == len(refit) == run.results["epochs"] > 1
    assert select["lr"].to_list()[:4] == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4])
    assert refit["lr"].to_list() == select["lr"].to_list()[: len(refit)]
    assert select["examples"][0] < refit["examples"][0] == Demo(200, 50).split.train.num_examples
    assert refit["val/P@20"].is_null().all()


def test_the_paper_recipe_has_three_epochs_at_the_first_rate(quick):
    run = train("srgnn", **quick | {"trainer.max_epochs": 7}, select=False, test=False)
    assert pl.read_csv(run.curves_file)["lr"].to_list() == pytest.approx(
        [1e-3] * 3 + [1e-4] * 3 + [1e-5]
    )
    assert run.results["validation"] is run.results["test"] is None
    assert not run.ranks_file.exists()


def test_its_config_repeats_a_run_and_another_seed_does_not(quick):
    first = train("srgnn", **quick, seed=3, **{"model.dim": 8})
    again, other = train(config=first.config_file), train(config=first.config_file, seed=4)
    assert [run.folder.name for run in (first, again, other)] == [
        f"srgnn-demo-{n}" for n in (1, 2, 3)
    ]
    torch.testing.assert_close(weights(again), weights(first), rtol=0, atol=0)
    assert not torch.equal(weights(other)["items.weight"], weights(first)["items.weight"])


def test_bfloat16_products_train_as_float32_ones_do(quick):
    low, full = (
        pl.read_csv(train("srgnn", **quick, loss={"precision": precision}).curves_file)["loss"]
        for precision in ("bfloat16", "float32")
    )
    assert 0 < (low - full).abs().max() < 0.02


def test_a_nan_loss_stops_the_run_without_results(quick):
    with pytest.raises(UserError, match=r"NaN.*--optimizer\.lr"):
        train("srgnn", **quick, optimizer={"lr": 1e30}, out="run")
    assert not Run("run").finished
    assert not Run("run").model_file.exists()


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("trap"),)


def test_a_checkpoint_neither_runs_code_nor_imports_any(quick):
    run = train(Constant, **quick)
    content = torch.load(run.model_file)
    Path("stowaway.py").write_text(
        "from custom_models import Constant\nclass Own(Constant): pass\nopen('trap', 'w')"
    )
    for changed, message in [
        (content | {"extra": Trap()}, "holds more than tensors"),
        (content | {"model": {"name": "stowaway.Own"}}, "--model stowaway.Own"),
        (content | {"format": 3}, "Upgrade"),
    ]:
        torch.save(changed, run.model_file)
        with pytest.raises(UserError, match=message):
            evaluate(run.folder)
    assert not Path("trap").exists()
    torch.save(content | {"model": {"name": "stowaway.Own"}}, run.model_file)
    assert evaluate(run.folder, model="stowaway.Own") == run.results["test"]
    del sys.modules["stowaway"]


def test_evaluating_on_other_items_is_refused(quick, write_split, sbr):
    run = train(Constant, **quick)
    assert json.loads(sbr("evaluate", run.folder, "--json", "--ks", 50)[1])["P@50"] == 100
    with pytest.raises(UserError, match="does not have the items"):
        evaluate(run.folder, write_split([[1, 2]], [[2, 1]]))


def test_evaluating_on_changed_data_needs_asking(quick, write_split):
    sessions = [[1, 2, 3]] * 10
    run = train(Constant, **quick | {"data": write_split(sessions, [[2, 1]])})
    folder = write_split(sessions, [[1, 2]])
    with pytest.raises(UserError, match="has changed"):
        evaluate(run.folder)
    assert (run.results["test"]["MRR@20"], evaluate(run.folder, folder)["MRR@20"]) == (100, 50)


def test_a_path_is_a_folder_whatever_its_name(quick, write_split):
    write_split([[1, 2, 3]] * 10, [[2, 1]], name="demo")
    assert train("pop", **quick | {"data": Path("demo")}).results["test"]["examples"] == 1


def test_a_config_can_be_taken_to_another_model_and_data(quick, write_split):
    first = train("srgnn", **quick | {"trainer.limit_train_batches": 0.01})
    run = train("rules", write_split([[1, 2, 3]] * 10, [[1, 2]]), config=first.config_file)
    assert run.results["validation"]["MRR@20"] == run.results["test"]["MRR@20"] == 100


def test_weights_that_a_class_lacks_are_an_error(demo):
    with pytest.raises(RuntimeError, match="scale"):
        MODELS["srgnn"](demo.catalogue, 8).load_state_dict(Typed(demo.catalogue, 8).state_dict())


class Forgetful(Constant):
    def fit_tables(self, train):
        self.counts = train.items.bincount()


def test_a_table_that_would_not_be_saved_is_an_error(quick):
    with pytest.raises(UserError, match="register_buffer"):
        train(Forgetful, **quick)
