"""What the base classes give to models. test_contract.py has what each model must do."""

import pytest
import torch
import torch.nn.functional as F
from custom_models import Counting
from lightning import Trainer

from lightning_sbr import UserError
from lightning_sbr.callbacks import EarlyStopping, StepDecay
from lightning_sbr.data import Catalogue, Demo
from lightning_sbr.data.batches import Batches
from lightning_sbr.models import MODELS, SRGNN, SRMGNN, NeuralModel
from lightning_sbr.settings import LossSettings, OptimizerSettings

NEURAL = [kind for kind in MODELS.values() if issubclass(kind, NeuralModel)]
every_model = pytest.mark.parametrize("kind", [*MODELS.values(), Counting])
every_network = pytest.mark.parametrize("kind", [*NEURAL, Counting])
QUIET = {
    "accelerator": "cpu",
    "enable_checkpointing": False,
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def small(kind, catalogue):
    return kind(catalogue, **({"dim": 16} if issubclass(kind, NeuralModel) else {}))


def fitted(kind, split):
    model = small(kind, split.catalogue)
    model.prepare(split.train)
    if isinstance(model, NeuralModel):
        model.learn_with(OptimizerSettings(weight_decay=0), LossSettings(precision="float32"))
    return model.eval()


@every_network
def test_case_9_one_step_moves_every_parameter(kind, demo):
    model = fitted(kind, demo)
    before = {name: value.clone() for name, value in model.named_parameters()}
    batch, optimizer = next(iter(Batches(demo.train, 100))), model.configure_optimizers()
    model.train().loss(batch.prefixes, batch.targets).backward()
    optimizer.step()
    assert [name for name, value in model.named_parameters() if value.equal(before[name])] == []


@every_network
def test_the_fast_path_gives_the_gradients_of_plain_cross_entropy(kind, demo):
    model = fitted(kind, demo)
    model.trends = None  # only ranking adds them
    prefixes, targets, *_ = next(iter(Batches(demo.train, 100)))
    plain = F.cross_entropy(model.score(prefixes), targets)
    if kind is Counting:
        plain = plain + 0.1 * model.encode(prefixes).square().mean()
    fast = model.loss(prefixes, targets)
    weights = [w for name, w in model.named_parameters() if "auxiliary" not in name]
    torch.testing.assert_close(
        [fast, *torch.autograd.grad(fast, weights)], [plain, *torch.autograd.grad(plain, weights)]
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@every_model
def test_a_gpu_agrees_with_the_cpu(kind, demo):
    model = fitted(kind, demo)
    prefixes, targets, *_ = next(iter(Batches(demo.train, 100)))

    def outcome(device):
        parts = [model.to(device).score(prefixes.to(device))]
        if isinstance(model, NeuralModel):
            with torch.backends.cudnn.flags(enabled=False):  # its GRU has no gradient in `eval`
                loss = model.loss(prefixes.to(device), targets.to(device))
                parts += [loss, *torch.autograd.grad(loss, model.items.weight)]
        return [part.cpu() for part in parts]

    torch.testing.assert_close(outcome("cuda"), outcome("cpu"), rtol=1e-2, atol=1e-4)


@every_model
def test_a_plain_trainer_fits_tests_and_reloads(kind):
    data = Demo(sessions=100, items=100)
    model = small(kind, data.catalogue)
    trainer = Trainer(max_epochs=2, devices=1, callbacks=[StepDecay(), EarlyStopping()], **QUIET)
    trainer.fit(model, datamodule=data)
    (scores,) = trainer.test(model, datamodule=data, verbose=False)
    assert model.popularity.sum() == len(data.train_sessions.items)

    trainer.save_checkpoint("plain.ckpt")
    loaded = kind.load_from_checkpoint("plain.ckpt", catalogue=data.catalogue, weights_only=True)
    assert trainer.test(loaded, datamodule=data, verbose=False) == [scores]


@every_network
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


@every_model
def test_case_6_fitted_tables_never_see_held_out_sessions(kind):
    def tables(change):
        torch.manual_seed(0)
        data = Demo(sessions=200, items=50)
        if change:
            data.held_out[1].items.fill_(7)  # a view of the latest training sessions
            data.split.test.items.fill_(7)
        model = small(kind, data.catalogue)
        Trainer(max_steps=1, devices=1, **QUIET).fit(model, datamodule=data)
        # A reranker's trees are there to learn from those sessions.
        return {name: table for name, table in model.named_buffers() if name != "trees.text"}

    torch.testing.assert_close(tables(change=False), tables(change=True), rtol=0, atol=0)


def test_only_srmgnn_needs_categories():
    catalogue = Catalogue(["a", "b"])
    assert SRGNN(catalogue).score(catalogue.prefixes([[0]])).shape == (1, 2)
    with pytest.raises(UserError, match="needs item categories"):
        SRMGNN(catalogue)
