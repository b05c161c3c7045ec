"""A Griffe extension that gives the API reference the docstrings that `help()` shows.

Griffe reads source files, but the networks' docstrings are put together at import.
"""

import inspect
import pkgutil
import re

import griffe

import hpsearch

# Users are handed these and never import them, so the reference shows them without their modules.
RETURNED = {"StudyResult", "TunedModel", "LeasedTrial"}


def classes(module):
    for each in module.members.values():
        if each.is_alias:
            continue
        if each.is_module:
            yield from classes(each)
        elif each.is_class:
            yield each


class LiveDocstrings(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for each in list(classes(pkg)):
            if each.name in RETURNED:
                pkg.set_member(each.name, griffe.Alias(each.name, each))
            if each.name in RETURNED or each.name in hpsearch.__all__:
                text = inspect.getdoc(pkgutil.resolve_name(each.path))
                # Of choices in braces, Griffe would call the first the default, whichever is.
                each.docstring.value = re.sub(r" : \{(.*)\}", r" : one of \1", text)
