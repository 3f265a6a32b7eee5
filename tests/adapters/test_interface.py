"""Each adapter keeps gradops' names and arguments, and says what to install."""

import inspect
import pickle
from importlib import import_module

import pytest
from support.fresh_python import error_of

import gradops
from adapters.calls import FORWARD, ON_DASK

OFFERED = {"torch": FORWARD, "jax": FORWARD, "autograd": FORWARD, "dask": ON_DASK}


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("adapter", OFFERED)
def test_names_and_arguments(adapter):
    module = import_module(f"gradops.{adapter}")
    own = ["Report", "accelerate"] if adapter == "torch" else []
    assert sorted(module.__all__) == sorted([*OFFERED[adapter], *own])
    for name in OFFERED[adapter]:
        function = getattr(module, name)
        assert function.__name__ == name
        assert parameters(function) == [
            p for p in parameters(getattr(gradops, name)) if p[0] != "out"
        ]
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("adapter", OFFERED)
def test_a_missing_framework_is_named(adapter):
    error = error_of(f"import sys; sys.modules['{adapter}'] = None; import gradops.{adapter}")
    assert error.startswith(f"ModuleNotFoundError: gradops.{adapter} needs {adapter}")
    assert "pip install" in error
