"""Time RecBole's own trainer. `peers.py` runs this in RecBole's environment, beside the data."""

import json
import sys
import time
from pathlib import Path

from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer

model_name, batch_size, items = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
del sys.argv[1:]  # RecBole reads the command line too
config = Config(
    model=model_name,
    dataset="sample",
    config_dict={
        "data_path": ".",
        "benchmark_filename": ["train", "valid", "test"],
        "USER_ID_FIELD": "session_id",
        "alias_of_item_id": ["item_id_list"],
        "load_col": None,
        "MAX_ITEM_LIST_LENGTH": 50,
        "embedding_size": 100,
        "train_batch_size": batch_size,
        "eval_batch_size": batch_size,
        "metrics": ["Recall", "MRR"],
        "topk": [20],
        "valid_metric": "MRR@20",
        "train_neg_sample_args": None,
        "loss_type": "CE",
        "weight_decay": 1e-5,
    },
)
dataset = create_dataset(config)
assert dataset.item_num == items + 1, "RecBole must score the whole catalogue, and its padding"
train, _, test = data_preparation(config, dataset)
model = get_model(model_name)(config, train.dataset).to(config["device"])
trainer = get_trainer(config["MODEL_TYPE"], model_name)(config, model)

trainer._train_epoch(train, 0)  # warm up
started = time.perf_counter()
trainer._train_epoch(train, 1)
trained = time.perf_counter()
trainer.evaluate(test, load_best_model=False)
ranking = len(test.dataset) / (time.perf_counter() - trained)
Path("rates.json").write_text(json.dumps([len(train.dataset) / (trained - started), ranking]))
