"""Train a minGRU on packed sentences in PyTorch, clipping the gradient of every sample.

The model predicts the next character of the Python language reference, as Python ships it (by the
Python Software Foundation). A sample is a row of several sentences, with offsets of its own. The
minGRU is from L. Feng and others, "Were RNNs all we needed?" (2024).
"""

import re
from itertools import pairwise
from pydoc_data.topics import topics

import torch
from torch.func import grad, vmap

import gradops.torch as gt

LETTERS, WIDTH, LAYERS = 128, 64, 2
ROW, MOST_SENTENCES = 192, 8
BATCH, STEPS, CLIP = 16, 200, 1.0
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def packed_rows():
    """Each row's characters, those that follow them, and its offsets. The last sentence is cut."""
    text = " ".join(" ".join(topics.values()).split())
    rows, inputs, targets, offsets = [], b"", b"", [0]
    for sentence in dict.fromkeys(re.findall(r"[A-Z][a-zA-Z ,]{30,120}\.", text)):
        inputs, targets = inputs + b"^" + sentence[:-1].encode(), targets + sentence.encode()
        offsets.append(min(len(inputs), ROW))
        if len(inputs) >= ROW:
            offsets += [ROW] * (MOST_SENTENCES + 1 - len(offsets))  # the rest are empty
            rows.append((list(inputs[:ROW]), list(targets[:ROW]), offsets))
            inputs, targets, offsets = b"", b"", [0]
    order = torch.randperm(len(rows))
    return [torch.tensor(column)[order].to(DEVICE) for column in zip(*rows, strict=True)]


def new_parameters():
    parameters = {"embedding": torch.randn(LETTERS, WIDTH), "readout": torch.zeros(WIDTH, LETTERS)}
    for layer in range(LAYERS):
        parameters[f"gates {layer}"] = torch.randn(WIDTH, 3 * WIDTH) / WIDTH**0.5
        parameters[f"initial {layer}"] = torch.zeros(WIDTH)
    return {name: each.to(DEVICE) for name, each in parameters.items()}


def loss(parameters, inputs, targets, offsets):
    x = gt.index_select(parameters["embedding"], inputs)
    for layer in range(LAYERS):
        update, candidate, output = (x @ parameters[f"gates {layer}"]).chunk(3, -1)
        z, initial = update.sigmoid(), parameters[f"initial {layer}"]
        h = gt.linear_recurrence(1 - z, z * candidate, 0, initial=initial, offsets=offsets)
        x = x + h * output.sigmoid()
    log_chances = (x @ parameters["readout"]).log_softmax(-1)
    return -gt.mean_all(gt.take_along_axis(log_chances, targets[:, None]))


each_loss = vmap(loss, (None, 0, 0, 0))
each_gradient = vmap(grad(loss), (None, 0, 0, 0))


def bigram_loss(train, test):
    """That of the best guess from the last character alone."""
    pairs = (train[0] * LETTERS + train[1]).flatten()
    counts = gt.segment_sum(torch.ones(len(pairs)), pairs, LETTERS**2).reshape(LETTERS, -1) + 0.01
    return -(counts / counts.sum(1, keepdim=True))[test[0], test[1]].log().mean().item()


def check(parameters, inputs, targets, offsets):
    gradients = each_gradient(parameters, inputs, targets, offsets)
    for i, sample in enumerate(zip(inputs, targets, offsets, strict=True)):
        own = {name: each[i] for name, each in gradients.items()}
        torch.testing.assert_close(own, grad(loss)(parameters, *sample))
    print("OK: the per-sample gradients are those of a loop")

    spans = [slice(*pair) for pair in pairwise(offsets[0].tolist()) if pair[0] < pair[1]]
    alone = [
        loss(parameters, inputs[0, span], targets[0, span], None) * (span.stop - span.start) / ROW
        for span in spans
    ]
    torch.testing.assert_close(sum(alone), loss(parameters, inputs[0], targets[0], offsets[0]))
    print(f"OK: {len(spans)} packed sentences have the losses that they have alone")


def main():
    torch.manual_seed(0)
    rows = packed_rows()
    test, train = [each[:BATCH] for each in rows], [each[BATCH:] for each in rows]
    print(
        f"{len(train[0])} rows of {ROW} characters to train on, and {BATCH} to test on ({DEVICE})"
    )
    parameters = new_parameters()
    optimiser = torch.optim.Adam(parameters.values(), lr=0.01)
    for _ in range(STEPS):
        chosen = torch.randint(len(train[0]), (BATCH,))
        gradients = each_gradient(parameters, *[each[chosen] for each in train])
        norms = sum(each.flatten(1).square().sum(1) for each in gradients.values()).sqrt()
        weights = (CLIP / norms).clamp(max=1) / BATCH
        for name, each in gradients.items():
            parameters[name].grad = torch.tensordot(weights, each, 1)
        optimiser.step()

    check(parameters, *test)
    ours, bigram = each_loss(parameters, *test).mean().item(), bigram_loss(train, test)
    assert ours < 0.8 * bigram, (ours, bigram)
    print(f"OK: the loss on unseen sentences is {ours:.2f}, where a bigram model has {bigram:.2f}")


if __name__ == "__main__":
    main()
