"""Fit a Cox proportional-hazards model, with a backward pass written in gradops.

The data are from Rossi, Berk and Lenihan (1980), as shipped with lifelines: 432 people followed
for a year after release from prison. Tied weeks are handled by Efron's method, as R's coxph does.
NumPy does the elementwise arithmetic and the optimiser; gradops does every sum and selection.
"""

import sys

import numpy as np
from lifelines.datasets import load_rossi

import gradops

R_COEFFICIENTS = {
    "fin": -0.3794222,
    "age": -0.0574377,
    "race": 0.3138998,
    "wexp": -0.1497957,
    "mar": -0.4337039,
    "paro": -0.0848711,
    "prio": 0.0914971,
}
R_LOG_LIKELIHOOD = -658.75


class Cox:
    def __init__(self, covariates, week, arrested):
        self.covariates = covariates - gradops.mean(covariates, 0)
        self.week, self.arrested = week, arrested
        self.no_risk = np.zeros(week.max() + 1)
        self.event_week = gradops.masked_select(week, arrested)

        # Efron: by the k-th of d tied arrests, k/d of their combined risk has left the risk set.
        tied = self.event_week[:, None] == self.event_week
        self.share_gone = gradops.sum(np.tril(tied, -1), 1) / gradops.sum(tied, 1)

    def loss_and_gradient(self, beta):
        """The negative log partial likelihood per arrest, and its gradient."""
        x, week, event_week, arrested = self.covariates, self.week, self.event_week, self.arrested

        score = gradops.sum(x * beta, 1)
        risk = np.exp(score)
        leaving = gradops.index_add(self.no_risk, week, risk)
        at_risk = gradops.cumsum(leaving, 0, reverse=True)
        tied = gradops.index_add(self.no_risk, event_week, gradops.masked_select(risk, arrested))
        total = gradops.index_select(at_risk, event_week)
        total -= self.share_gone * gradops.index_select(tied, event_week)
        terms = np.log(total) - gradops.masked_select(score, arrested)
        loss = gradops.mean_all(terms)

        # The same steps backwards. d_name is the gradient of the loss with respect to name.
        value_only = (False, True)
        d_terms = gradops.mean_all_grad(1.0, terms.shape)
        d_total = d_terms / total
        d_tied = gradops.index_select_grad(-self.share_gone * d_total, event_week, tied.shape)
        d_at_risk = gradops.index_select_grad(d_total, event_week, at_risk.shape)
        _, d_event_risk = gradops.index_add_grad(d_tied, event_week, needs=value_only)
        d_leaving = gradops.cumsum_grad(d_at_risk, 0, reverse=True)
        _, d_risk = gradops.index_add_grad(d_leaving, week, needs=value_only)
        d_risk += gradops.masked_select_grad(d_event_risk, arrested, risk.shape)
        d_score = d_risk * risk - gradops.masked_select_grad(d_terms, arrested, score.shape)
        d_beta = gradops.expand_grad(gradops.sum_grad(d_score, x.shape, 1) * x, beta.shape)
        return float(loss), d_beta


def newton(gradient, start, steps=8, nudge=1e-3):
    """Find a zero of `gradient`, taking the Hessian from its central differences."""
    point = start
    for _ in range(steps):
        hessian = [gradient(point + h) - gradient(point - h) for h in nudge * np.eye(len(point))]
        point = point - np.linalg.solve(np.array(hessian) / (2 * nudge), gradient(point))
    return point


def main():
    rossi = load_rossi()
    covariates = rossi[list(R_COEFFICIENTS)].to_numpy(float)
    model = Cox(covariates, rossi["week"].to_numpy(), rossi["arrest"].to_numpy(bool))
    beta = newton(lambda b: model.loss_and_gradient(b)[1], np.zeros(len(R_COEFFICIENTS)))
    arrests = len(model.event_week)
    log_likelihood = -arrests * model.loss_and_gradient(beta)[0]

    print(f"Cox model of {len(rossi)} people, {arrests} arrests, on {gradops.current_device().id}")
    print(f"{'':14} {'gradops':>12} {'R coxph':>12}")
    for (name, expected), found in zip(R_COEFFICIENTS.items(), beta, strict=True):
        print(f"{name:14} {found:12.7f} {expected:12.7f}")
    print(f"{'log-likelihood':14} {log_likelihood:12.2f} {R_LOG_LIKELIHOOD:12.2f}")

    error = abs(beta - list(R_COEFFICIENTS.values())).max()
    if not (error < 1e-5 and abs(log_likelihood - R_LOG_LIKELIHOOD) < 0.005):
        sys.exit("FAILED: the fit differs from R's")
    print(f"OK: every coefficient is within {error:.1e} of R's (limit 1e-5)")


if __name__ == "__main__":
    main()
