"""Fit a table by gradient descent, with every forward and backward pass on an OpenCL device.

Each token of a padded sequence moves a point by that token's row of a hidden table. From the
positions along the way, the table is learnt back. The arrays are uploaded once; between gradops'
calls, PyOpenCL does the elementwise arithmetic.
"""

import sys

import numpy as np

import gradops

SEQUENCES, LONGEST, TOKENS, WIDTH = 128, 32, 24, 4
STEPS, RATE = 300, 0.3


def positions(table, tokens, real, count):
    moves = gradops.index_select(table, tokens)  # (sequence, time, WIDTH)
    # With size=, the host need not wait to hear how many elements the mask selects.
    return gradops.masked_select(gradops.cumsum(moves, 1), real, size=count)


def loss_and_gradient(table, tokens, real, observed, one):
    """The mean squared error, and its gradient for the table. The arrays may be on any device."""
    count = observed.size
    errors = positions(table, tokens, real, count) - observed
    loss = gradops.mean_all(errors * errors)

    # The same steps backwards. d_name is the gradient of the loss with respect to name.
    d_errors = gradops.mean_all_grad(one, errors.shape) * (errors + errors)
    d_positions = gradops.masked_select_grad(d_errors, real, (*tokens.shape, WIDTH), size=count)
    d_moves = gradops.cumsum_grad(d_positions, 1)
    return loss, gradops.index_select_grad(d_moves, tokens, table.shape)


def check(passed, claim):
    print(f"{'OK' if passed else 'FAILED'}: {claim}")
    if not passed:
        sys.exit(1)


def main():
    rng = np.random.default_rng(0)
    hidden, guess = rng.standard_normal((2, TOKENS, WIDTH), np.float32)
    tokens = rng.integers(TOKENS, size=(SEQUENCES, LONGEST))
    lengths = rng.integers(1, LONGEST, size=(SEQUENCES, 1, 1), endpoint=True)
    real = np.arange(LONGEST)[:, None] < lengths
    with gradops.device("cpu"):
        observed = positions(hidden, tokens, real, int(real.sum()) * WIDTH)
        data = [tokens, real, observed, np.float32(1)]
        _, expected = loss_and_gradient(guess, *data)

    table, *data = [gradops.to_device(array) for array in (guess, *data)]
    print(f"{SEQUENCES} sequences, {1 - real.mean():.0%} padding, on {table.queue.device.name}")
    first_loss, gradient = loss_and_gradient(table, *data)
    check(gradient.queue == table.queue, "the gradient is on the table's own queue")
    difference = abs(gradops.to_host(gradient) - expected).max()
    check(difference < 1e-4, f"it differs from the CPU's by {difference:g}")

    for _ in range(STEPS):
        loss, gradient = loss_and_gradient(table, *data)
        table -= gradient * np.float32(RATE)
    error = abs(gradops.to_host(table) - hidden).max()
    fall = f"the loss fell from {gradops.to_host(first_loss):.3g} to {gradops.to_host(loss):.3g}"
    check(error < 1e-3, f"{fall}, and the table is within {error:.1e} of the hidden one")


if __name__ == "__main__":
    main()
