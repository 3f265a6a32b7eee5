"""The public names and signatures. A released signature only gains keywords and defaults."""

import inspect
import pickle
import types
from importlib import metadata, resources

import pytest
from support.operations import OPERATIONS
from support.twins import OPINFO

import gradops

# The released functions. A new operation needs no line here.
SIGNATURES = """
cumsum(x, axis=None, *, exclusive=False, reverse=False, dtype=None, offsets=None, out=None)
cumsum_grad(out_grad, axis, *, exclusive=False, reverse=False, x_shape=None, offsets=None, out=None)
unstack(x, axis=0, *, num=None, out=None)
unstack_grad(out_grads, axis=0, *, x_shape=None, dtype=None, out=None)
stack(xs, axis=0, *, out=None)
stack_grad(out_grad, axis=0, *, out=None)
index_add(x, index, value, *, axis=0, out=None)
index_add_grad(out_grad, index, *, axis=0, needs=(True, True), out=None)
index_select(x, index, *, axis=0, out=None)
index_select_grad(out_grad, index, x_shape, *, axis=0, out=None)
mean_all(x, *, out=None)
mean_all_grad(out_grad, x_shape, *, out=None)
mean(x, axis=None, *, keepdims=False, dtype=None, out=None)
mean_grad(out_grad, x_shape, axis=None, *, keepdims=False, out=None)
sum(x, axis=None, *, keepdims=False, dtype=None, out=None)
sum_grad(out_grad, x_shape, axis=None, *, keepdims=False, out=None)
expand(x, shape, *, out=None)
expand_grad(out_grad, x_shape, *, out=None)
masked_select(x, mask, *, size=None, fill_value=0, out=None)
masked_select_grad(out_grad, mask, x_shape, *, size=None, out=None)
cumprod(x, axis=None, *, exclusive=False, reverse=False, offsets=None, out=None)
cumprod_grad(out_grad, x, axis, *, exclusive=False, reverse=False, offsets=None, out=None)
logcumsumexp(x, axis=None, *, exclusive=False, reverse=False, offsets=None, out=None)
logcumsumexp_grad(out_grad, x, axis, *, exclusive=False, reverse=False, offsets=None, out=None)
linear_recurrence(a, b, axis, *, initial=None, reverse=False, offsets=None, out=None)
linear_recurrence_grad(out_grad, a, h, axis, *, initial=None, reverse=False, \
offsets=None, needs=(True, True, True), out=None)
segment_sum(x, index=None, num_segments=None, *, offsets=None, axis=0, dtype=None, out=None)
segment_sum_grad(out_grad, index=None, *, offsets=None, axis=0, x_shape=None, out=None)
segment_mean(x, index=None, num_segments=None, *, offsets=None, axis=0, out=None)
segment_mean_grad(out_grad, index=None, *, offsets=None, axis=0, x_shape=None, out=None)
segment_max(x, index=None, num_segments=None, *, offsets=None, axis=0, fill_value=0, out=None)
segment_max_grad(out_grad, x, index=None, *, offsets=None, axis=0, out=None)
segment_min(x, index=None, num_segments=None, *, offsets=None, axis=0, fill_value=0, out=None)
segment_min_grad(out_grad, x, index=None, *, offsets=None, axis=0, out=None)
take_along_axis(x, index, axis=-1, *, out=None)
take_along_axis_grad(out_grad, index, x_shape, axis=-1, *, out=None)
device(spec)
devices()
current_device()
to_device(x, device=None)
to_host(x)
synchronize(device=None)
set_num_threads(n)
get_num_threads()
empty_cache()
show_config()
"""
FUNCTIONS = {line.partition("(")[0]: line for line in SIGNATURES.strip().splitlines()}
NAMES = list(dict.fromkeys([*FUNCTIONS, *OPERATIONS]))


def test_public_names():
    public = {
        name
        for name, value in vars(gradops).items()
        if not name.startswith("_") and not isinstance(value, types.ModuleType)
    }
    assert public == set(gradops.__all__) - {"__version__"} == {*NAMES, "DeviceError", "Index"}


@pytest.mark.parametrize("name", NAMES)
def test_signature(name):
    function = getattr(gradops, name)
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    assert f"{function.__name__}{bare}" == FUNCTIONS.get(name, f"{name}{bare}")
    assert inspect.getdoc(function)
    assert pickle.loads(pickle.dumps(function)) is function


def test_every_operation_has_sample_calls():
    """An operation is a public function that takes `out`. Its entry belongs in support/twins/."""
    functions = {name: getattr(gradops, name) for name in gradops.__all__}
    with_out = {
        name
        for name, function in functions.items()
        if inspect.isroutine(function) and "out" in inspect.signature(function).parameters
    }
    assert set(OPINFO) == set(OPERATIONS) == with_out


def test_device_error_is_a_runtime_error():
    assert issubclass(gradops.DeviceError, RuntimeError)


def test_version_and_typing_marker():
    assert gradops.__version__ == metadata.version("gradops")
    assert resources.files("gradops").joinpath("py.typed").is_file()
