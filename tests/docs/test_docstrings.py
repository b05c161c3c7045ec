"""The public names explain themselves, and their examples run."""

import doctest
import inspect
import re
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import hpsearch
from hpsearch import Augment, MultiTaskNetwork, NetworkClassifier, NetworkRegressor
from hpsearch.model.tuned import TunedModel

PUBLIC = {name: getattr(hpsearch, name) for name in hpsearch.__all__} | {"TunedModel": TunedModel}
each_public = pytest.mark.parametrize("name", PUBLIC)


def entries(documented, heading):
    """Each name in a numpydoc section, with what follows its colon."""
    section = re.search(
        rf"^{heading}\n-+\n(.*?)(\n\n\w+\n-+\n|\Z)", inspect.getdoc(documented), re.M | re.S
    )
    found = re.findall(r"^(\S.*?)(?: : (.*))?\n {4}\S", section[1], re.M) if section else []
    return {name.lstrip("*"): kind for names, kind in found for name in names.split(", ")}


def parameters(function):
    found = inspect.signature(function).parameters
    return {name: each.default for name, each in found.items() if name != "self"}


@each_public
def test_the_examples_run(name, in_tmp, inline, small_plan):
    examples = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


@each_public
def test_the_documented_parameters_are_the_signatures(name):
    public = PUBLIC[name]
    is_error = isinstance(public, type) and issubclass(public, Exception)
    expected = {"args": inspect.Parameter.empty} if is_error else parameters(public)
    documented = entries(public, "Parameters")
    assert list(documented) == list(expected)
    for parameter, default in expected.items():
        if stated := documented[parameter].partition("default=")[2]:
            assert stated.replace('"', "'") == repr(default), parameter


@pytest.mark.parametrize("name", [name for name in PUBLIC if isinstance(PUBLIC[name], type)])
def test_methods_document_their_parameters(name):
    for method_name, method in inspect.getmembers(PUBLIC[name], inspect.isfunction):
        if method.__module__.startswith("hpsearch") and not method_name.startswith("_"):
            assert method.__doc__, method_name
            assert list(entries(method, "Parameters")) == list(parameters(method)), method_name


@pytest.mark.parametrize(
    "estimator",
    [
        NetworkClassifier(max_iter=1),
        NetworkRegressor(max_iter=1),
        MultiTaskNetwork(max_iter=1),
        hpsearch.PiecewiseLinearEncoder(),
        hpsearch.SearchCV(NetworkClassifier(max_iter=1), {}, cv=2),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_documented_attributes_are_those_that_a_fit_sets(estimator):
    estimator.fit(pd.DataFrame(np.eye(4), columns=list("abcd")), np.eye(2)[[0, 1, 0, 1]])
    fitted = {name for name in dir(estimator) if name.endswith("_") and name[0] != "_"}
    assert set(entries(type(estimator), "Attributes")) == fitted


def test_the_manual_gives_each_parameter_as_it_is_declared(repository):
    page = (repository / "docs/reference/estimators.md").read_text()
    for kind in (NetworkClassifier, MultiTaskNetwork, Augment):
        for each in fields(kind):
            row = f"| `{each.name}` | `{each.default!r}` | {each.metadata['meaning']}"
            assert row in page


@pytest.mark.slow
def test_networks_work_when_python_strips_docstrings(repository):
    # Only our own modules are stripped, since compiling the libraries again would take long.
    script = """
import importlib.machinery as machinery
def stripped(loader, name, usual=machinery.SourceFileLoader.get_code):
    if not name.startswith("hpsearch"):
        return usual(loader, name)
    return compile(loader.get_source(name), loader.path, "exec", optimize=2)
machinery.SourceFileLoader.get_code = stripped
from hpsearch import *
assert load_model.__doc__ is None
NetworkRegressor(augment=Augment()).check_params()
print(NetworkRegressor.__doc__)
"""
    shown = subprocess.check_output([sys.executable, "-c", script], cwd=repository, text=True)
    assert "max_iter : int >= 1, default=30" in shown


def test_divergence_error_has_both_its_paths():
    assert hpsearch.DivergenceError is hpsearch.nn.DivergenceError
