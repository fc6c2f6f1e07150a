"""Ragged layers and whole models against slow references that take one prefix at a time."""

import random
from itertools import pairwise

import pytest
import torch

from lightning_sbr.data import Catalogue, Sessions
from lightning_sbr.models import SRGNN, SRMGNN
from lightning_sbr.nn import PrefixGRU
from lightning_sbr.nn.propagation import neighbour_mean

CATALOGUE = Catalogue(list("abcdefgh"), torch.tensor([0, 0, 0, 1, 1, 2, 2, 2]))


def random_sessions(seed):
    draw = random.Random(seed)
    return [[3], [5, 5, 5], *(draw.choices(range(8), k=draw.randint(1, 12)) for _ in range(10))]


def adjacency(session, *, count_repeats):
    """In and Out as dense matrices, from the ragged graph."""
    graph = Sessions.from_lists([session]).as_prefixes().graph
    weights = graph.counts if count_repeats else torch.ones_like(graph.counts)
    nodes = torch.eye(len(graph.labels))
    return (
        neighbour_mean(nodes, graph.sources, graph.targets, weights).tolist(),
        neighbour_mean(nodes, graph.targets, graph.sources, weights).tolist(),
    )


def test_case_13_srgnn_worked_graph():
    incoming, outgoing = adjacency([0, 1, 2, 1, 3], count_repeats=False)  # a b c b d
    assert incoming == [[0, 0, 0, 0], [0.5, 0, 0.5, 0], [0, 1, 0, 0], [0, 1, 0, 0]]
    assert outgoing == [[0, 1, 0, 0], [0, 0, 0.5, 0.5], [0, 1, 0, 0], [0, 0, 0, 0]]


def test_case_13_srmgnn_worked_graph():
    _, outgoing = adjacency([0, 1, 2, 1, 3, 4], count_repeats=True)  # I1 I2 I3 I2 I4 I5
    assert outgoing[1] == [0, 0, 0.5, 0.5, 0]


@pytest.mark.parametrize(("count_repeats", "row"), [(False, [0.5, 0.5]), (True, [0.75, 0.25])])
def test_repeated_edges_and_self_loops(count_repeats, row):
    assert adjacency([0, 0, 0, 0, 1], count_repeats=count_repeats)[1][0] == row


def dense_gnn(gnn, table, labels, *, count_repeats, steps):
    nodes = list(dict.fromkeys(labels))
    edges = torch.zeros(len(nodes), len(nodes), dtype=torch.float64)
    for source, target in pairwise(labels):
        edges[nodes.index(source), nodes.index(target)] += 1
    edges = edges if count_repeats else edges.clamp(max=1)
    incoming, outgoing = (m / m.sum(1, keepdim=True).clamp(min=1) for m in (edges.T, edges))
    states = table.weight[nodes]
    for _ in range(steps):
        message = torch.cat([incoming @ gnn.incoming(states), outgoing @ gnn.outgoing(states)], 1)
        states = gnn.cell(message + gnn.bias, states)
    return states[[nodes.index(label) for label in labels]]


def dense_attention(attention, states):
    return attention.q(torch.sigmoid(attention.query(states[-1]) + attention.key(states)))


def dense_srgnn(model, session, steps):
    states = dense_gnn(model.gnn, model.items, session, count_repeats=False, steps=steps)
    pooled = (dense_attention(model.readout.attention, states) * states).sum(0)
    return model.readout.merge(torch.cat([pooled, states[-1]]))


def dense_srmgnn(model, session, steps):
    categories = CATALOGUE.categories[session].tolist()
    fused = 0
    for stream, table, labels in [
        (model.fine, model.items, session),
        (model.coarse, model.categories, categories),
    ]:
        states = dense_gnn(stream.gnn, table, labels, count_repeats=True, steps=steps)
        fused = fused + (1 + dense_attention(stream.attention, states).softmax(0)) * states
    return model.gru.gru(fused)[0][-1]


def assert_same_with_gradients(actual, expected, inputs, **tolerance):
    direction = torch.randn_like(expected)
    torch.testing.assert_close(
        [actual, *torch.autograd.grad(actual, inputs, direction)],
        [expected, *torch.autograd.grad(expected, inputs, direction)],
        **tolerance,
    )


@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "reference"), [(SRGNN, dense_srgnn), (SRMGNN, dense_srmgnn)])
def test_models_match_their_dense_equations(kind, reference, seed, steps):
    model, sessions = kind(CATALOGUE, dim=6, steps=steps).double(), random_sessions(seed)
    expected = torch.stack([model.items.weight @ reference(model, s, steps) for s in sessions])
    actual = model.score(CATALOGUE.prefixes(sessions))
    assert_same_with_gradients(actual, expected, list(model.parameters()), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("sessions", [[[1]], [[1], [2]], random_sessions(0)])
def test_gru_matches_torch(sessions, bias):
    prefixes, gru = CATALOGUE.prefixes(sessions), PrefixGRU(4, 5, bias=bias).double()
    clicks = torch.randn(len(prefixes.items), 4, dtype=torch.float64, requires_grad=True)
    expected = torch.cat([gru.gru(part)[0] for part in clicks.split(prefixes.lengths.tolist())])
    assert_same_with_gradients(gru(prefixes, clicks), expected, [clicks, *gru.parameters()])


@pytest.mark.parametrize("seed", range(3))
def test_pooling_matches_a_loop(seed):
    prefixes = CATALOGUE.prefixes(random_sessions(seed))
    values = 100 * torch.randn(len(prefixes.items), 3, dtype=torch.float64, requires_grad=True)
    parts = values.split(prefixes.lengths.tolist())
    torch.testing.assert_close(prefixes.sum(values), torch.stack([p.sum(0) for p in parts]))
    torch.testing.assert_close(prefixes.mean(values), torch.stack([p.mean(0) for p in parts]))
    torch.testing.assert_close(prefixes.last(values), torch.stack([p[-1] for p in parts]))
    expected = torch.cat([p.softmax(0) for p in parts])
    assert_same_with_gradients(prefixes.softmax(values), expected, [values])
