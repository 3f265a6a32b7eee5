"""Train a graph attention network on Zachary's karate club, with a backward pass in gradops.

The club split in two. Knowing only the friendships and the sides of the two leaders, the network
tells which side each other member took. The data are from W. W. Zachary, "An information flow model
for conflict and fission in small groups" (1977), as networkx ships them.
"""

import networkx
import numpy as np

import gradops

FLOAT = np.float32
WIDTH = 8

GRAPH = networkx.karate_club_graph()
MEMBERS = len(GRAPH)
SIDES = np.array([club == "Officer" for _, club in GRAPH.nodes(data="club")], np.int64)
LEADERS = np.array([0, MEMBERS - 1])
# A message goes each way along a friendship, and from each member to themselves.
EDGES = np.array([*GRAPH.to_directed().edges, *zip(GRAPH, GRAPH, strict=True)]).T
# The graph never changes, so it is checked and sorted once.
SENDERS, RECEIVERS = (gradops.Index(ends, MEMBERS) for ends in EDGES)


def attend(features):
    """Each member takes a mean of their friends' features, and leans to those like their own."""
    sent = gradops.index_select(features, SENDERS)
    held = gradops.index_select(features, RECEIVERS)
    weights = gradops.segment_softmax(gradops.sum(sent * held, 1), RECEIVERS)

    def pull_back(out_grad):
        d_features, d_weights = gradops.embedding_bag_grad(
            out_grad, features, SENDERS, segments=RECEIVERS, weights=weights
        )
        d_scores = gradops.segment_softmax_grad(d_weights, weights, RECEIVERS)[:, None]
        d_features = gradops.index_add(d_features, SENDERS, d_scores * held)
        return gradops.index_add(d_features, RECEIVERS, d_scores * sent)

    return gradops.embedding_bag(features, SENDERS, segments=RECEIVERS, weights=weights), pull_back


def step(embedding, readout):
    """The leaders' cross-entropy, its gradients, and the side predicted for every member."""
    attended, attend_grad = attend(embedding)
    hidden = np.tanh(attended)
    friends = {"index": SENDERS, "segments": RECEIVERS, "mode": "mean"}
    logits = gradops.embedding_bag(mixed := hidden @ readout, **friends)
    known, sides = gradops.index_select(logits, LEADERS), SIDES[LEADERS, None]
    log_totals = gradops.logcumsumexp(known, 1)[:, -1:]
    losses = log_totals - gradops.take_along_axis(known, sides)

    d_losses = gradops.mean_all_grad(FLOAT(1), losses.shape)
    d_known = d_losses * np.exp(known - log_totals)
    d_known -= gradops.take_along_axis_grad(d_losses, sides, known.shape)
    d_logits = gradops.index_select_grad(d_known, LEADERS, logits.shape)
    d_mixed, _ = gradops.embedding_bag_grad(d_logits, mixed, **friends)
    d_embedding = attend_grad(d_mixed @ readout.T * (1 - hidden**2))
    return float(gradops.mean_all(losses)), d_embedding, hidden.T @ d_mixed, logits.argmax(1)


def main():
    print(f"{MEMBERS} members, {len(GRAPH.edges)} friendships, on {gradops.current_device().id}")
    rng = np.random.default_rng(0)
    embedding, change = rng.normal(0, 0.05, (2, MEMBERS, WIDTH)).astype(FLOAT)
    readout = rng.normal(0, 0.5, (WIDTH, 2)).astype(FLOAT)

    first_loss, d_embedding, _, _ = step(embedding, readout)
    measured = (step(embedding + change, readout)[0] - step(embedding - change, readout)[0]) / 2
    np.testing.assert_allclose(np.vdot(d_embedding, change), measured, rtol=0.01)
    print("OK: the gradient agrees with a finite difference")

    for _ in range(100):
        loss, d_embedding, d_readout, predicted = step(embedding, readout)
        embedding, readout = embedding - d_embedding, readout - d_readout
    right = int(np.delete(predicted == SIDES, LEADERS).sum())
    np.testing.assert_array_less([loss, 28], [first_loss / 10, right])
    print(f"OK: the loss fell from {first_loss:.3f} to {loss:.3f}")
    print(f"OK: {right} of the other {MEMBERS - 2} members are put on the side that they took")


if __name__ == "__main__":
    main()
