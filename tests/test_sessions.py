import random

import pytest
import torch

from lightning_sbr import UserError
from lightning_sbr.data import Catalogue, Demo, Sessions, Split
from lightning_sbr.data.batches import Batches
from lightning_sbr.data.prefixes import MAX_CLICKS


def lists(sessions):
    return [part.tolist() for part in sessions.items.split(sessions.lengths.tolist())]


def pairs(batch):
    prefixes = batch.prefixes.items.split(batch.prefixes.lengths.tolist())
    return [(p.tolist(), t) for p, t in zip(prefixes, batch.targets.tolist(), strict=True)]


def random_lists(seed, count=30):
    draw = random.Random(seed)
    return [draw.choices(range(20), k=draw.randint(0, 8)) for _ in range(count)]


@pytest.mark.parametrize("seed", range(5))
def test_examples_are_every_prefix_with_its_next_click(seed):
    raw = random_lists(seed)
    expected = [(clicks[:n], clicks[n]) for clicks in raw for n in range(1, len(clicks))]
    assert [p for batch in Batches(Sessions.from_lists(raw), 7) for p in pairs(batch)] == expected


@pytest.mark.parametrize("seed", range(5))
def test_slicing_and_filtering_match_lists(seed):
    raw = random_lists(seed)
    sessions = Sessions.from_lists(raw)
    assert lists(sessions[4:-3]) == raw[4:-3]
    kept = [[item for item in clicks if item % 3] for clicks in raw]
    assert lists(sessions.keep(sessions.items % 3 > 0)) == [c for c in kept if len(c) > 1]


def test_a_long_prefix_keeps_its_newest_clicks():
    prefixes = Sessions.from_lists([list(range(50_000))]).as_prefixes()
    assert prefixes.items.tolist() == list(range(50_000 - MAX_CLICKS, 50_000))


@pytest.mark.parametrize("examples", [1, 2, 7, 9, 10, 11, 12])
@pytest.mark.parametrize("processes", [1, 2, 3])
def test_processes_share_the_same_batches_and_see_each_example_once(examples, processes):
    sessions = Sessions.from_lists([[0, n] for n in range(examples)])
    loaders = [Batches(sessions, 5, seed=1, rank=r, processes=processes) for r in range(processes)]
    steps = list(zip(*loaders, strict=True))
    assert len(steps) == len(loaders[0])
    assert sorted(t for step in steps for b in step for t in b.targets.tolist()) == [
        *range(examples)
    ]
    for step in steps:
        sizes = [len(batch.targets) for batch in step]
        assert sum(sizes) == step[0].global_size
        assert min(sizes) >= 1 or examples < processes


def test_the_order_depends_on_seed_and_epoch_alone(demo):
    def order(seed, epoch):
        batches = Batches(demo.train, 50, seed=seed)
        batches.set_epoch(epoch)
        return next(iter(batches)).examples.tolist()

    assert order(0, 1) == order(0, 1)
    assert len({tuple(order(*each)) for each in [(0, 0), (0, 1), (1, 0)]}) == 3


def split_of(train, test):
    return Split(Catalogue(list(map(str, range(300)))), *map(Sessions.from_lists, (train, test)))


@pytest.mark.parametrize(("test_examples", "held"), [(1, 1), (6, 3), (7, 3), (500, 10)])
def test_validation_is_the_latest_whole_sessions(test_examples, held):
    train = [[n, n, n] for n in range(100)]
    earlier, latest = split_of(train, [[0, 299]] * test_examples).hold_out()
    assert (lists(earlier), lists(latest)) == (train[:-held], train[-held:])


def test_validation_can_be_cleared_of_unseen_items_as_a_test_set_was():
    split = split_of([[1, 2]] * 40 + [[1, 9, 2], [9, 1]], [[1, 2]] * 3)
    assert lists(split.hold_out()[1]) == [[1, 2]]


def test_one_session_cannot_be_held_out():
    with pytest.raises(UserError, match="--select false"):
        split_of([[1, 2, 3]], [[1, 2]]).hold_out()


def test_the_fingerprint_notices_clicks_and_boundaries():
    trains = [[[1, 2, 3, 4]], [[1, 2], [3, 4]], [[1, 2, 3, 5]], [[1, 2, 3, 4]]]
    prints = [split_of(train, [[1, 2]]).fingerprint for train in trains]
    assert prints[0] == prints[3]
    assert len(set(prints)) == 3


def test_demo_is_seeded_and_has_categories_and_repeats():
    split = Demo().split
    assert split.fingerprint == Demo(seed=5).split.fingerprint
    assert torch.equal(split.train.categories, split.catalogue.categories[split.train.items])
    repeats = [target in prefix for b in Batches(split.test, 500) for prefix, target in pairs(b)]
    assert 0.2 < sum(repeats) / len(repeats) < 0.6
