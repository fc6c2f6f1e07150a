"""What every model must do."""

import pytest
import torch
import torch.nn.functional as F
from custom_models import Counting
from lightning import Trainer

from lightning_sbr import UserError
from lightning_sbr.callbacks import EarlyStopping, StepDecay
from lightning_sbr.data import Catalogue, Demo
from lightning_sbr.data.batches import Batches
from lightning_sbr.models import MODELS, SRGNN, SRMGNN
from lightning_sbr.settings import LossSettings, OptimizerSettings

every_model = pytest.mark.parametrize("kind", [*MODELS.values(), Counting])
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def fitted(kind, split):
    model = kind(split.catalogue, dim=16)
    model.fit_tables(split.train)
    model.learn_with(OptimizerSettings(weight_decay=0), LossSettings(precision="float32"))
    return model


@every_model
def test_case_6_scores_do_not_depend_on_batch_companions(kind, demo):
    model = fitted(kind, demo).eval()
    alone = model.score(demo.catalogue.prefixes([[3]]))[0]
    for companion in ([3, 7], list(range(50)), [3] * 500):
        scores = model.score(demo.catalogue.prefixes([companion, [3], companion]))
        assert scores.isfinite().all()
        torch.testing.assert_close(scores[1], alone)


@every_model
def test_case_9_one_step_moves_every_parameter(kind, demo):
    model = fitted(kind, demo)
    before = {name: value.clone() for name, value in model.named_parameters()}
    batch, optimizer = next(iter(Batches(demo.train, 100))), model.configure_optimizers()
    model.loss(batch.prefixes, batch.targets).backward()
    optimizer.step()
    assert [name for name, value in model.named_parameters() if value.equal(before[name])] == []


@every_model
def test_the_fast_path_gives_the_gradients_of_plain_cross_entropy(kind, demo):
    model = fitted(kind, demo)
    prefixes, targets, *_ = next(iter(Batches(demo.train, 100)))
    plain = F.cross_entropy(model.score(prefixes), targets)
    if kind is Counting:
        plain = plain + 0.1 * model.encode(prefixes).square().mean()
    fast, weights = model.loss(prefixes, targets), list(model.parameters())
    torch.testing.assert_close(
        [fast, *torch.autograd.grad(fast, weights)], [plain, *torch.autograd.grad(plain, weights)]
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@every_model
def test_a_gpu_agrees_with_the_cpu(kind, demo):
    model = fitted(kind, demo)
    prefixes, targets, *_ = next(iter(Batches(demo.train, 100)))

    def outcome(device):
        loss = model.to(device).loss(prefixes.to(device), targets.to(device))
        return [part.cpu() for part in (loss, *torch.autograd.grad(loss, list(model.parameters())))]

    torch.testing.assert_close(outcome("cuda"), outcome("cpu"), rtol=1e-2, atol=1e-4)


@every_model
def test_a_plain_trainer_learns_and_reloads(kind):
    data = Demo(sessions=800, items=200)
    model = kind(data.catalogue, dim=32)
    model.learn_with(OptimizerSettings(lr=0.02), LossSettings())
    trainer = Trainer(max_epochs=3, devices=1, callbacks=[StepDecay(), EarlyStopping()], **QUIET)
    trainer.fit(model, datamodule=data)
    (scores,) = trainer.test(model, datamodule=data, verbose=False)
    assert scores["test/P@20"] > 40  # chance is 10

    trainer.save_checkpoint("plain.ckpt")
    loaded = kind.load_from_checkpoint("plain.ckpt", catalogue=data.catalogue, weights_only=True)
    assert trainer.test(loaded, datamodule=data, verbose=False) == [scores]


@every_model
def test_lightnings_mixed_precision_works(kind):
    data = Demo(sessions=50, items=50)
    trainer = Trainer(max_epochs=1, devices=1, precision="bf16-mixed", **QUIET)
    trainer.fit(kind(data.catalogue, dim=8), datamodule=data)
    assert 0 < trainer.callback_metrics["val/P@20"] < 100


def test_item_vectors_are_computed_once_per_step_and_once_per_evaluation():
    data = Demo(sessions=6000, items=50, batch_size=10)
    model = Counting(data.catalogue)
    trainer = Trainer(
        max_epochs=2, limit_train_batches=3, num_sanity_val_steps=0, devices=1, **QUIET
    )
    trainer.fit(model, datamodule=data)
    assert trainer.num_val_batches == [2]
    assert model.tables_computed == 2 * (3 + 1)


def test_case_6_fitted_tables_never_see_held_out_sessions():
    def counts(change):
        data = Demo(sessions=200, items=50)
        if change:
            data.held_out[1].items.fill_(7)  # a view of the latest training sessions
            data.split.test.items.fill_(7)
        model = Counting(data.catalogue)
        Trainer(max_steps=1, devices=1, **QUIET).fit(model, datamodule=data)
        return model.counts

    assert torch.equal(counts(change=False), counts(change=True))


def test_only_srmgnn_needs_categories():
    catalogue = Catalogue(["a", "b"])
    assert SRGNN(catalogue).score(catalogue.prefixes([[0]])).shape == (1, 2)
    with pytest.raises(UserError, match="needs item categories"):
        SRMGNN(catalogue)
