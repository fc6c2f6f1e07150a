"""Worked examples, and slow references that take one prefix at a time, for the other models."""

import math
import os
import random
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F

from lightning_sbr import train
from lightning_sbr.data import Catalogue, Sessions
from lightning_sbr.models import (
    CASIF,
    DHCN,
    GCEGNN,
    NARM,
    POP,
    SPOP,
    STAMP,
    DSETRec,
    ItemKNN,
    SequentialRules,
    SsGNN,
)
from lightning_sbr.nn.contrastive import contrastive_loss
from lightning_sbr.nn.ranking import top_k

ITEMS = 12
CATALOGUE = Catalogue(list("abcdefghijkl"))
DRAW = random.Random(0)
TRAIN = [DRAW.choices(range(ITEMS - 1), k=DRAW.randint(1, 7)) for _ in range(25)]
PREFIXES = [[3], [11], [5, 5, 5], [1, 2, 1, 3, 3, 2], *TRAIN[:6]]


def fitted(kind, sessions=TRAIN, **options):
    model = kind(CATALOGUE, **options).double()
    model.prepare(Sessions.from_lists(sessions))
    return model.eval()


def dense(matrix):
    return matrix.rows(torch.arange(ITEMS))


def assert_encodes_as(model, reference):
    expected = torch.stack([reference(session) for session in PREFIXES])
    torch.testing.assert_close(model.encode(CATALOGUE.prefixes(PREFIXES)), expected)


def attention(layer, keys, *queries):
    return layer.q(torch.sigmoid(layer.key(keys) + layer.query(torch.cat(queries))))


def local_states(layer, table, session):
    steps, states = set(pairwise(session)), []
    for i in session:
        kinds = {j: ((i, j) in steps) + 2 * ((j, i) in steps) for j in session if j != i}
        kinds = {i: 0} | {j: kind for j, kind in kinds.items() if kind}
        logits = [layer.types.weight[kind] @ (table[i] * table[j]) for j, kind in kinds.items()]
        states.append(F.leaky_relu(torch.stack(logits), 0.2).softmax(0) @ table[list(kinds)])
    return torch.stack(states)


def position_readout(layer, states, query):
    positions = layer.positions.weight[: len(states)].flip(0)
    keys = layer.merge(torch.cat([positions, states], 1)).tanh()
    return (attention(layer.attention, keys, query) * states).sum(0)


def priority_readout(layer, states):
    last, mean = states[-1], states.mean(0)
    memory = (attention(layer.attention, states, last, mean) * states).sum(0) + mean
    return layer.general(memory).tanh() * layer.current(last).tanh()


@pytest.mark.parametrize(("variant", "pool"), [("full", torch.sum), (3, torch.mean)])
def test_ssgnn(variant, pool):
    model = fitted(SsGNN, dim=5, variant=variant)

    def reference(session):
        states = local_states(model.gnn, model.items.weight, session)
        return position_readout(model.readout, states, pool(states, 0))

    assert_encodes_as(model, reference)


def test_the_contrastive_loss_is_the_papers_sum_at_a_batch_of_100():
    sessions, views = torch.ones(100, 3), torch.randn(100, 3)  # no scrambling changes `sessions`
    agreement = views.sum(1).sigmoid()
    expected = -(agreement.log() + (1 - agreement).log()).sum()
    torch.testing.assert_close(contrastive_loss(sessions, views), expected)
    torch.testing.assert_close(
        contrastive_loss(sessions.repeat(3, 1), views.repeat(3, 1)), expected
    )


@pytest.mark.parametrize(("kind", "weight"), [(SsGNN, "delta"), (DHCN, "beta")])
def test_the_self_supervised_loss_is_added_with_its_weight(kind, weight):
    model = fitted(kind, dim=5).train()

    def loss(value):
        setattr(model, weight, value)
        torch.manual_seed(0)
        return model.loss(CATALOGUE.prefixes(PREFIXES), torch.arange(len(PREFIXES))).item()

    assert loss(1) - loss(0) > 50
    assert loss(2) - loss(0) == pytest.approx(2 * (loss(1) - loss(0)))


def test_case_13_gcegnn_worked_graph():
    weights = dense(fitted(GCEGNN, [[0, 1, 2, 1, 3]]).graph)[:4, :4]  # a b c b d
    assert weights.tolist() == [[0, 2, 1, 0], [2, 2, 2, 2], [1, 2, 0, 1], [0, 2, 1, 0]]


def global_graph(keep):
    counts = defaultdict(Counter)
    for session in TRAIN:
        for distance in (1, 2, 3):
            for i, j in zip(session, session[distance:], strict=False):
                counts[i][j] += 1
                counts[j][i] += 1
    return {i: dict(counts[i].most_common(keep)) for i in range(ITEMS)}  # ties: first met


@pytest.mark.parametrize("hops", [1, 2])
def test_gcegnn(hops):
    model, graph = fitted(GCEGNN, dim=5, hops=hops, neighbours=4), global_graph(4)
    assert dense(model.graph).tolist() == [
        [row.get(j, 0) for j in range(ITEMS)] for row in graph.values()
    ]
    table = model.items.weight

    def context(i, mean, depth):
        if not depth:
            return table[i]
        layer, pooled = model.layers[depth - 1], torch.zeros_like(mean)
        if graph[i]:
            around = torch.stack([context(j, mean, depth - 1) for j in graph[i]])
            keys = torch.cat([mean * around, torch.tensor([*graph[i].values()])[:, None]], 1)
            pooled = (layer.q(F.leaky_relu(layer.key(keys), 0.2)).softmax(0) * around).sum(0)
        return layer.merge(torch.cat([context(i, mean, depth - 1), pooled]))

    def reference(session):
        states = local_states(model.local, table, session)
        states = states + torch.stack([context(i, table[session].mean(0), hops) for i in session])
        return position_readout(model.readout, states, states.mean(0))

    assert_encodes_as(model, reference)


def test_case_13_dhcn_worked_hypergraph():
    model = fitted(DHCN, [[0, 1, 2]])  # a b c
    propagation = (dense(model.overlaps) / model.degrees)[:3, :3]
    assert propagation.tolist() == [[0.75, 0.25, 0], [0.5, 0.5, 0], [0, 0, 0]]


def test_dhcn():
    model = fitted(DHCN, dim=5, layers=2)
    edges = [set(session[:n]) for session in TRAIN for n in range(1, len(session))]
    incidence = torch.tensor([[i in edge for edge in edges] for i in range(ITEMS)]).double()
    step = (incidence / incidence.sum(1, keepdim=True).clamp(min=1)) @ (
        incidence / incidence.sum(0)
    ).T
    raw, direction = model.items.weight, torch.randn(ITEMS, 5).double()
    table = (raw + step @ raw + step @ step @ raw) / 3
    torch.testing.assert_close(
        *(torch.autograd.grad(vectors, raw, direction) for vectors in (model.item_vectors(), table))
    )
    assert_encodes_as(model, lambda s: position_readout(model.readout, table[s], table[s].mean(0)))

    sets = list(map(set, PREFIXES))
    jaccard = torch.tensor([[len(a & b) / len(a | b) for b in sets] for a in sets], dtype=raw.dtype)
    step, means = F.normalize(jaccard, 1), torch.stack([raw[s].mean(0) for s in PREFIXES])
    view = model.line_graph_view(CATALOGUE.prefixes(PREFIXES))
    torch.testing.assert_close(view, (means + step @ means + step @ step @ means) / 3)


def test_stamp_clips_its_inputs():
    model = fitted(STAMP, dim=5)
    torch.nn.init.normal_(model.items.weight, std=0.5)
    clipped = model.items.weight.renorm(2, 0, 1)
    assert_encodes_as(model, lambda session: priority_readout(model.readout, clipped[session]))


def test_casif():
    model = fitted(CASIF, dim=5)
    states = lambda session: model.gnn(CATALOGUE.prefixes([session]).graph, model.items)  # noqa: E731
    assert_encodes_as(model, lambda session: priority_readout(model.readout, states(session)))


def test_narm():
    model = fitted(NARM, dim=4, hidden=5)

    def reference(session):
        states = model.gru.gru(model.items.weight[session])[0]
        purpose = (attention(model.attention, states, states[-1]).softmax(0) * states).sum(0)
        return model.bilinear(torch.cat([purpose, states[-1]]))

    assert_encodes_as(model, reference)


@pytest.mark.parametrize("inner", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("outer", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("positions", [False, True])
def test_dsetrec_is_blind_to_order_unless_it_has_positions(inner, outer, positions):
    model = fitted(DSETRec, dim=16, inner=inner, outer=outer, positions=positions)
    session = [1, 2, 1, 3, 7, 9]
    scores = model.score(CATALOGUE.prefixes([session, session[::-1], [3, 1, 9, 7, 2, 1], [3, 1]]))
    same = [torch.allclose(scores[0], other) for other in scores[1:]]
    assert same == [not positions, not positions, False]


def test_dsetrec_expands_its_set_one_item_at_a_time():
    model, sessions = fitted(DSETRec, dim=8), [[3], [5, 5, 1, 2], [4] * 200]
    generated = model.generate(CATALOGUE.prefixes(sessions), ITEMS).tolist()
    for session, actual in zip(sessions, generated, strict=True):
        clicks = list(session)
        while left := set(range(ITEMS)) - set(clicks):
            scores = model.score(CATALOGUE.prefixes([clicks]))[0]
            clicks.append(max(left, key=scores.__getitem__))
        assert actual == clicks[len(session) :] + [-1] * len(set(session))


@pytest.mark.parametrize("kind", [POP, SPOP])
def test_popularity_orders(kind):
    clicks = Counter(item for session in TRAIN for item in session)
    expected = [
        sorted(range(ITEMS), key=lambda i: (-session.count(i) * (kind is SPOP), -clicks[i], i))
        for session in PREFIXES
    ]
    assert top_k(fitted(kind).score(CATALOGUE.prefixes(PREFIXES)), ITEMS).tolist() == expected


def assert_scores_from_last_click(model, weight, keep):
    scores = model.score(CATALOGUE.prefixes([[0, item] for item in range(ITEMS)]))
    for i, row in enumerate(scores.tolist()):
        best = sorted((weight(i, j) for j in range(ITEMS)), reverse=True)[:keep]
        assert sorted(row, reverse=True) == pytest.approx(best + [0] * (ITEMS - keep))
        assert all(value == pytest.approx(weight(i, j)) for j, value in enumerate(row) if value)


def test_itemknn():
    clicks = Counter(item for session in TRAIN for item in session)

    def similarity(i, j):
        together = sum(session.count(i) for session in TRAIN if j in session)
        return (i != j) * together / math.sqrt((clicks[i] + 20) * (clicks[j] + 20))

    assert_scores_from_last_click(fitted(ItemKNN, neighbours=4), similarity, 4)


def test_sequential_rules():
    def weight(i, j):
        return sum(
            1 / distance
            for session in TRAIN
            for distance in (1, 2, 3)
            for pair in zip(session, session[distance:], strict=False)
            if pair == (i, j)
        )

    assert_scores_from_last_click(fitted(SequentialRules, window=3, neighbours=4), weight, 4)


@pytest.mark.skipif("SBR_MIRROR" not in os.environ, reason="SBR_MIRROR is not set")
@pytest.mark.parametrize(
    ("data", "expected"), [("diginetica", [21.08, 13.69]), ("tmall", [45.77, 22.74])]
)
def test_case_3_spop_on_the_published_files(data, expected):
    scores = train("spop", data, select=False, wandb={"mode": "disabled"}).results["test"]
    assert [round(scores[name], 2) for name in ("P@20", "MRR@20")] == expected
