"""The parent of all models: how they are fitted, evaluated and restored."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, ClassVar

import torch
from lightning import LightningModule
from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes, SessionData, Sessions
from lightning_sbr.data.batches import Batch
from lightning_sbr.errors import UserError
from lightning_sbr.memory import reuse_freed_memory
from lightning_sbr.metrics import RankingMetrics
from lightning_sbr.nn.ranking import ranks_in, top_k
from lightning_sbr.sources import Sources


class Model(LightningModule, ABC):
    """Anything that scores the catalogue. One that only counts needs `fit_tables` and `score`."""

    learns_transitions = True  # `sbr check` asks less of a model that only knows popularity
    search_space: ClassVar[dict[str, Any]] = {}  # for `sbr tune`, on top of its parents'
    source_files: ClassVar[Sources]
    popularity: Tensor  # [items] training clicks

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Read now, since the files may be edited before the class is trained.
        cls.source_files = Sources({c.__module__ for c in cls.__mro__ if Model in c.__mro__})

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["catalogue", "first"], logger=False)
        self.catalogue = catalogue
        self.metrics = RankingMetrics()
        self.register_buffer("popularity", torch.ones(len(catalogue), dtype=torch.int64))
        self._evaluation = ExitStack()

    @property
    def first_stage(self) -> "Model":
        """The part that the training loop fits: all of it, unless it reranks another model."""
        return self

    def prepare(self, train: Sessions) -> None:
        """Fit all that is fitted before the training loop."""
        self.popularity = train.items.bincount(minlength=len(self.catalogue)).to(self.device)
        before = dict(vars(self))
        self.fit_tables(train)
        for name, value in vars(self).items():
            if torch.is_tensor(value) and value is not before.get(name):
                raise UserError(f"The table {name!r} would not be saved. Use `register_buffer`.")

    def fit_tables(self, train: Sessions) -> None:
        """Derive counts or graphs from the training sessions, and keep them in buffers."""

    @abstractmethod
    def score(self, prefixes: Prefixes) -> Tensor:
        """[batch, items] Higher is likelier to be clicked next."""

    def forward(self, prefixes: Prefixes) -> Tensor:
        return self.score(prefixes)

    def frozen(self) -> AbstractContextManager[None]:
        """A block in which the weights do not change, so what depends on them alone is kept."""
        return nullcontext()

    def setup(self, stage: str) -> None:
        reuse_freed_memory()
        data = getattr(self.trainer, "datamodule", None)
        if stage == "fit" and isinstance(data, SessionData):
            self.prepare(data.train_sessions)
        elif stage == "fit" and type(self).fit_tables is not Model.fit_tables:
            raise UserError("This model fits tables: call `trainer.fit(model, datamodule=data)`.")

    def configure_optimizers(self) -> torch.optim.Optimizer | None:
        return None

    def training_step(self, batch: Batch) -> Tensor | None:
        """A model that only counts is complete after `setup`."""
        self.trainer.should_stop = True
        return None

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Fitted tables have no shape before fitting, so they take the checkpoint's."""
        fitted = type(self).fit_tables is not Model.fit_tables
        parameters = dict(self.named_parameters(remove_duplicate=False))
        for key in state_dict.keys() - parameters.keys() if fitted else ():
            owner, _, name = key.rpartition(".")
            table = torch.empty_like(state_dict[key], device=self.device)
            self.get_submodule(owner).register_buffer(name, table)
        return super().load_state_dict(state_dict, strict, assign)

    def validation_step(self, batch: Batch) -> Tensor:
        """[batch, K] The best items."""
        k = self.metrics.ks[-1]
        # A process may have no example, when there are fewer examples than processes.
        best = batch.targets.new_empty(0, min(k, len(self.catalogue)))
        if len(batch.targets):
            with torch.autocast(self.device.type, enabled=False):
                best = top_k(self.score(batch.prefixes), k)
        self.metrics.update(ranks_in(best, batch.targets))
        return best

    def test_step(self, batch: Batch) -> Tensor:
        return self.validation_step(batch)

    def on_validation_epoch_start(self) -> None:
        self._evaluation.close()
        self._evaluation.enter_context(self.frozen())

    def on_validation_end(self) -> None:
        self._evaluation.close()

    def on_train_start(self) -> None:
        self._evaluation.close()  # an interrupted evaluation has not

    on_test_epoch_start = on_validation_epoch_start
    on_test_end = on_validation_end

    def on_validation_epoch_end(self) -> None:
        self._log_metrics("val")

    def on_test_epoch_end(self) -> None:
        self._log_metrics("test")

    def _log_metrics(self, part: str) -> None:
        values = self.metrics.compute()
        scores = {f"{part}/{name}": values[name].float() for name in self.metrics.names}
        self.log_dict(scores, sync_dist=True, reduce_fx="max")  # all processes hold the same values
        self.metrics.reset()
