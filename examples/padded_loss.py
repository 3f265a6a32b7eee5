"""Train a small recurrent network on padded sequences, with a backward pass written in gradops.

It learns to predict the next letter of a surname. The names are those of Canadian senators, from
the data set in lifelines. They differ in length, so the batch is padded and a mask keeps the
padding out of the loss.
"""

import sys

import numpy as np
from lifelines.datasets import load_canadian_senators

import gradops

WIDTH = 24


def load_names():
    """Each surname as a row of letter numbers with 0 before and after, and what is not padding."""
    names = [name.split(",")[0].lower() for name in load_canadian_senators()["Name"]]
    alphabet = ["", *sorted(set("".join(names)))]
    lengths = np.array([len(name) for name in names])
    tokens = np.zeros((len(names), lengths.max() + 2), np.int64)
    for row, name in zip(tokens, names, strict=True):
        row[1 : len(name) + 1] = [alphabet.index(letter) for letter in name]
    return tokens, np.arange(lengths.max() + 1) <= lengths[:, None], len(alphabet)


def loss_and_gradients(weights, tokens, real):
    """The mean cross-entropy of the next letter, and its gradient for each of the weights."""
    table, recurrent, readout = weights
    inputs, targets = tokens[:, :-1], gradops.masked_select(tokens[:, 1:], real)

    embedded = gradops.index_select(table, inputs)  # (name, position, WIDTH)
    states = [np.zeros((len(tokens), WIDTH))]
    for letter in gradops.unstack(embedded, 1):
        states.append(np.tanh(letter + states[-1] @ recurrent))
    hidden = gradops.masked_select(gradops.stack(states[1:], 1), real[..., None]).reshape(-1, WIDTH)
    logits = hidden @ readout
    totals = gradops.sum(np.exp(logits), 1)
    correct = targets[:, None] == np.arange(len(table))
    losses = np.log(totals) - gradops.masked_select(logits, correct)
    loss = gradops.mean_all(losses)

    # The same steps backwards. d_name is the gradient of the loss with respect to name.
    d_losses = gradops.mean_all_grad(1.0, losses.shape)
    d_logits = gradops.sum_grad(d_losses / totals, logits.shape, 1) * np.exp(logits)
    d_logits -= gradops.masked_select_grad(d_losses, correct, logits.shape)
    d_hidden = (d_logits @ readout.T).ravel()
    d_states = gradops.stack_grad(
        gradops.masked_select_grad(d_hidden, real[..., None], embedded.shape), 1
    )
    d_letters, d_recurrent, d_carried = [], 0, 0
    for t in reversed(range(len(d_states))):
        d_letter = (d_states[t] + d_carried) * (1 - states[t + 1] ** 2)
        d_letters.append(d_letter)
        d_recurrent += states[t].T @ d_letter
        d_carried = d_letter @ recurrent.T
    d_embedded = gradops.unstack_grad(d_letters[::-1], 1)
    d_table = gradops.index_select_grad(d_embedded, inputs, table.shape)
    return float(loss), [d_table, d_recurrent, hidden.T @ d_logits]


def check(passed, claim):
    print(f"{'OK' if passed else 'FAILED'}: {claim}")
    if not passed:
        sys.exit(1)


def main():
    tokens, real, letters = load_names()
    print(f"{len(tokens)} names, {1 - real.mean():.0%} padding, on {gradops.current_device().id}")
    rng = np.random.default_rng(0)
    shapes = {"table": (letters, WIDTH), "recurrent": (WIDTH, WIDTH), "readout": (WIDTH, letters)}
    weights = [rng.normal(0, 0.15, shape) for shape in shapes.values()]
    first_loss, gradients = loss_and_gradients(weights, tokens, real)

    def loss_after(i, change):
        changed = [w + change if j == i else w for j, w in enumerate(weights)]
        return loss_and_gradients(changed, tokens, real)[0]

    nudge, limit = 1e-5, 1e-6
    for i, name in enumerate(shapes):
        change = nudge * rng.standard_normal(shapes[name])
        measured = (loss_after(i, change) - loss_after(i, -change)) / 2
        error = abs(np.vdot(gradients[i], change) / measured - 1)
        check(error < limit, f"the {name} gradient is within {error:.1e} of finite differences")

    for _ in range(60):
        loss, gradients = loss_and_gradients(weights, tokens, real)
        weights = [w - gradient for w, gradient in zip(weights, gradients, strict=True)]
    frequencies = np.bincount(tokens[:, 1:][real]) / real.sum()
    baseline = -frequencies @ np.log(frequencies)
    claim = f"the loss fell from {first_loss:.3f} to {loss:.3f}"
    check(loss < baseline, f"{claim}; letter frequencies alone give {baseline:.3f}")


if __name__ == "__main__":
    main()
