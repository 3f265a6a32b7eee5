"""Models as their users write them, with no word of gradops, and seeded data for them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional
from torch_geometric.nn import GAT, GCN, GraphSAGE

FEATURES, CLASSES = 64, 16


class Task(NamedTuple):
    model: nn.Module
    inputs: tuple[torch.Tensor, ...]
    labels: torch.Tensor


def _power_law(length: int, count: int) -> torch.Tensor:
    """The k-th commonest value comes in proportion to k ** (-2 / 3): degrees of exponent 2.5."""
    ranks = (torch.rand(count, dtype=torch.float64) ** 3 * length).long()
    return torch.randperm(length)[ranks]


def graph_network(kind: Callable[..., nn.Module], nodes: int, edges: int) -> Task:
    ends = torch.stack([_power_law(nodes, edges) for _ in range(2)])
    model = kind(FEATURES, FEATURES, 2, CLASSES)
    return Task(model, (torch.randn(nodes, FEATURES), ends), torch.randint(CLASSES, (nodes,)))


class Recommender(nn.Module):
    def __init__(self, tables: int, rows: int) -> None:
        super().__init__()
        self.bags = nn.ModuleList(
            nn.EmbeddingBag(rows, FEATURES, mode="sum") for _ in range(tables)
        )
        self.top = nn.Sequential(
            nn.Linear(tables * FEATURES, 64), nn.ReLU(), nn.Linear(64, CLASSES)
        )

    def forward(self, items: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        pooled = [bag(own, offsets) for bag, own in zip(self.bags, items, strict=True)]
        return self.top(torch.cat(pooled, 1))


def recommender(rows: int, users: int, tables: int = 4, history: int = 30) -> Task:
    items = torch.stack([_power_law(rows, users * history) for _ in range(tables)])
    offsets = torch.randint(users * history, (users,)).sort().values
    offsets[0] = 0
    return Task(Recommender(tables, rows), (items, offsets), torch.randint(CLASSES, (users,)))


class Experts(nn.Module):
    """Each token goes to two of eight experts, in one gather and one scatter."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.router, self.head = nn.Linear(width, 8), nn.Linear(width, CLASSES)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
            for _ in range(8)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gates, chosen = self.router(x).softmax(1).topk(2)
        order = chosen.flatten().argsort(stable=True)
        tokens, counts = order // 2, chosen.flatten().bincount(minlength=8).tolist()
        shares = zip(self.experts, x[tokens].split(counts), strict=True)
        y = torch.cat([expert(own) for expert, own in shares]) * gates.flatten()[order, None]
        return self.head(x.index_add(0, tokens, y))


def mixture(tokens: int, width: int) -> Task:
    model = nn.Sequential(nn.Linear(FEATURES, width), Experts(width))
    return Task(model, (torch.randn(tokens, FEATURES),), torch.randint(CLASSES, (tokens,)))


def tasks(on_gpu: bool) -> dict[str, Callable[[], Task]]:
    graphs = [(200, 1000), (10**4, 10**5), (5 * 10**4, 10**6), *[(10**6, 10**7)] * on_gpu]
    kinds = {"GCN": GCN, "GraphSAGE": GraphSAGE, "GAT": partial(GAT, heads=4)}
    rows, users, tokens = (10**6, 65536, 2**18) if on_gpu else (10**5, 4096, 2**14)
    return {
        **{
            f"{name}, {edges:,} edges": partial(graph_network, kind, nodes, edges)
            for nodes, edges in graphs
            for name, kind in kinds.items()
        },
        f"Recommender, {users:,} users": partial(recommender, rows, users),
        f"Experts, {tokens:,} tokens": partial(mixture, tokens, 128),
    }


class Training:
    """Every one of the same task starts from the same weights."""

    def __init__(self, make: Callable[[], Task], device: str) -> None:
        torch.manual_seed(0)
        model, inputs, labels = make()
        self.model, self._labels = model.to(device), labels.to(device)
        self._inputs = [each.to(device) for each in inputs]
        self._optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def step(self) -> torch.Tensor:
        self._optimizer.zero_grad()
        loss = functional.cross_entropy(self.model(*self._inputs), self._labels)
        loss.backward()
        self._optimizer.step()
        return loss.detach()
