"""Reading back what W&B wrote to disk: protobuf records in LevelDB's log format."""

import json
import struct
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7


def records(path):
    data, at, pending = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(data):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
            continue
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + HEADER : at + HEADER + size]
        at += HEADER + size
        if kind in (1, 4):  # a whole record, or the last piece of one
            yield Record.FromString(pending)
            pending = b""


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def logged(folder):
    """The ids, config, history and summary of all W&B files under a folder."""
    found = [r for path in sorted(Path(folder).rglob("*.wandb")) for r in records(path)]
    runs = [r.run for r in found if r.HasField("run")]
    return {
        "ids": {run.run_id for run in runs},
        "config": as_dict(runs[0].config.update),
        "history": [as_dict(r.history.item) for r in found if r.HasField("history")],
        "summary": as_dict(item for r in found for item in r.summary.update),
    }
