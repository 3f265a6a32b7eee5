"""Predict who meets whom in Les Misérables, with a graph attention network in JAX.

A fifth of the pairs of characters who share a chapter are hidden. The whole training is one
compiled loop. The data are from D. E. Knuth, "The Stanford GraphBase" (1993), as networkx ships
them.
"""

import jax
import jax.numpy as jnp
import networkx
import numpy as np

import gradops.jax as gj

WIDTH, STEPS = 16, 100

GRAPH = networkx.convert_node_labels_to_integers(networkx.les_miserables_graph())
PEOPLE = len(GRAPH)
HIDDEN, KNOWN = np.split(np.random.default_rng(0).permutation(GRAPH.edges), [len(GRAPH.edges) // 5])
STRANGERS = np.array(list(networkx.non_edges(GRAPH)))
# A message goes each way between two who meet, and from each to themselves.
SENDERS, RECEIVERS = np.concatenate([KNOWN, KNOWN[:, ::-1], np.tile(range(PEOPLE), (2, 1)).T]).T


def encode(weights):
    x = weights["embedding"]
    for key in weights["keys"]:
        attention = gj.segment_softmax(gj.index_select(x @ key, SENDERS), RECEIVERS, PEOPLE)
        x = gj.embedding_bag(x, SENDERS, segments=RECEIVERS, num_segments=PEOPLE, weights=attention)
    return x


def score(x, pairs):
    first, second = gj.unstack(gj.index_select(x, pairs), 1)
    return gj.sum(first * second, 1)


def loss(weights, key):
    x, anyone = encode(weights), jax.random.randint(key, KNOWN.shape, 0, PEOPLE)
    return gj.mean_all(jax.nn.softplus(score(x, anyone) - score(x, KNOWN)))


@jax.jit
def train(key):
    def step(weights, key):
        value, grads = jax.value_and_grad(loss)(weights, key)
        return jax.tree.map(lambda w, g: w - 2 * g, weights, grads), value

    embedding = jax.random.normal(key, (PEOPLE, WIDTH)) / 4
    weights = {"embedding": embedding, "keys": jnp.zeros((2, WIDTH))}
    weights, losses = jax.lax.scan(step, weights, jax.random.split(key, STEPS))
    return encode(weights), losses


def main():
    print(f"{PEOPLE} characters, {len(KNOWN)} known pairs, on {jax.default_backend()}")
    x, losses = train(jax.random.key(0))
    area = float((score(x, HIDDEN)[:, None] > score(x, STRANGERS)).mean())
    np.testing.assert_array_less([losses[-1], 0.8], [losses[0] / 2, area])
    print(f"OK: the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}")
    print(f"OK: a hidden pair outranks a pair of strangers {area:.0%} of the time")


if __name__ == "__main__":
    main()
