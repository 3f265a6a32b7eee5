"""What the tests of the autodiff adapters share."""

import numpy as np
from lifelines.datasets import load_rossi
from support.arrays import INEXACT
from support.backends import arrays_in, map_arrays
from support.operations import OPERATIONS, sample_calls, takes
from support.twins import OPINFO

import gradops

FORWARD = [name for name in OPERATIONS if not name.endswith("_grad")]
_PAIRED = ["cumsum", "index_add", "masked_select", "mean_all", "segment_sum", "unstack"]
ON_DASK = ["stack", *_PAIRED, *[f"{name}_grad" for name in _PAIRED]]
WIDE_CASES = [(name, x) for name in FORWARD for x in ("float64", "complex128") if takes(name, x)]


class Call:
    """A sample call, as a function of its floating and complex arrays."""

    def __init__(self, name, args, options):
        self.name, self.arguments = name, (args, options)
        self.inputs = [x for x in arrays_in(self.arguments) if x.dtype in INEXACT]

    def run(self, module, inputs, convert=lambda x: x):
        """The results as a tuple. `convert` makes the other arrays and the dtypes the module's."""
        given = iter(inputs)
        args, options = map_arrays(
            lambda x: next(given) if x.dtype in INEXACT else convert(x), self.arguments
        )
        options = {k: convert(v) if isinstance(v, np.dtype) else v for k, v in options.items()}
        result = getattr(module, self.name)(*args, **options)
        return result if OPINFO[self.name].returns_tuple else (result,)

    def expected(self):
        return self.run(gradops, self.inputs)


def calls(name, dtype="float64"):
    return [Call(name, args, options) for args, options in sample_calls(name, dtype)]


def smooth_calls(name, dtype="float64"):
    """With the ties broken, since a maximum has no derivative at one."""
    found = calls(name, dtype)
    rng = np.random.default_rng(0)
    for call in found if OPINFO[name].kinks_at_ties else ():
        call.inputs = [x + rng.uniform(0, 0.1, x.shape) for x in call.inputs]
    return found


# Coefficients and standard errors of R's coxph on the Rossi data.
R_FIT = {
    "fin": (-0.3794222, 0.19138),
    "age": (-0.0574377, 0.02200),
    "race": (0.3138998, 0.30799),
    "wexp": (-0.1497957, 0.21222),
    "mar": (-0.4337039, 0.38187),
    "paro": (-0.0848711, 0.19576),
    "prio": (0.0914971, 0.02865),
}


def assert_fits_cox_model(ops, xp, gradient, hessian):
    """Newton's method on Efron's partial likelihood. `xp` has the elementwise functions."""
    rossi = load_rossi()
    week, arrested = rossi["week"].to_numpy(), rossi["arrest"].to_numpy(bool)
    event_week = week[arrested]
    tied = event_week[:, None] == event_week
    share_gone = xp.asarray(np.tril(tied, -1).sum(1) / tied.sum(1))
    x = xp.asarray(rossi[list(R_FIT)].to_numpy(float))
    no_risk = np.zeros(week.max() + 1)

    def loss(beta):
        score = ops.sum(x * ops.expand(beta, x.shape), 1)
        risk = xp.exp(score)
        at_risk = ops.cumsum(ops.index_add(no_risk, week, risk), 0, reverse=True)
        ties = ops.index_add(no_risk, event_week, ops.masked_select(risk, arrested))
        total, gone = ops.unstack(ops.index_select(ops.stack([at_risk, ties]), event_week, axis=1))
        terms = xp.log(total - share_gone * gone) - ops.masked_select(score, arrested)
        return ops.mean_all(terms) * len(event_week)

    beta = np.zeros(len(R_FIT))
    for _ in range(6):
        covariance = np.linalg.inv(hessian(loss, beta))
        beta = beta - covariance @ gradient(loss, beta)
    coefficients, errors = zip(*R_FIT.values(), strict=True)
    np.testing.assert_allclose(beta, coefficients, rtol=0, atol=1e-5)
    np.testing.assert_allclose(np.sqrt(np.diag(covariance)), errors, rtol=0, atol=1e-4)
