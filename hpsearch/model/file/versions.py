"""The versions of the libraries that wrote a model, which explain why it does not load."""

import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

Versions = dict[str, str]

_DISTRIBUTIONS = {"sklearn": "scikit-learn"}
_ALWAYS = {"hpsearch", "numpy", "sklearn", "skops"}
_PACKAGE = re.compile(rb'"__module__": "([A-Za-z]\w*)')
_REQUIREMENT = re.compile(r"[A-Za-z][\w.-]*==[\w.+!]+")


def installed_versions(schema: bytes) -> Versions:
    """The versions of the libraries whose types a skops schema names."""
    versions = {}
    for package in sorted(_ALWAYS | {name.decode() for name in _PACKAGE.findall(schema)}):
        name = _DISTRIBUTIONS.get(package, package)
        with suppress(PackageNotFoundError):  # The standard library, or a user's own module.
            versions[name] = version(name)
    return versions


def mismatch(written: Versions) -> str:
    """Sentences on the libraries that differ here, or nothing if none does."""
    differences, requirements = [], []
    for name, theirs in written.items():
        if not _REQUIREMENT.fullmatch(requirement := f"{name}=={theirs}"):
            continue  # The advice is a command, so a file may not put just anything in it.
        try:
            ours = version(name)
        except PackageNotFoundError:
            ours = "not installed"
        if ours != theirs:
            differences.append(f"{name} {theirs} (here {ours})")
            requirements.append(requirement)
    if not differences:
        return ""
    return (
        f"It was written with {', '.join(differences)}. "
        f"Run `pip install {' '.join(requirements)}`, or train the model again here."
    )
