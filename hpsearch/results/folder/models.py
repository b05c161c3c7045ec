"""Loading the model of a run, which is named by its folder, its study file or its model file."""

import os
import re
import sys
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from warnings import warn

from hpsearch.model.file.model_file import read_model
from hpsearch.model.tuned import TunedModel
from hpsearch.utils.errors import InputError
from hpsearch.utils.run_files import MODEL, STUDY, SUMMARY


def load_model(run: str | os.PathLike[str], trusted: Iterable[str] = ()) -> TunedModel:
    """Load a study's final model. No code from the file is run.

    Parameters
    ----------
    run : str or path
        A run folder, the study file that made it, or a model file.
    trusted : iterable of str, default=()
        The full names of types to allow beyond hpsearch's fixed list, such as LightGBM's.
        Their modules are imported, and are looked for beside the study file too.

    Returns
    -------
    TunedModel
        A fitted scikit-learn estimator that takes a raw DataFrame.

    Raises
    ------
    ValueError
        If the model is missing or damaged, holds a type that is not trusted, or needs
        other versions of hpsearch or its libraries.

    Warns
    -----
    UserWarning
        If it is the untested model that a run with a `time_limit` saves before its search, or if
        the study file or the estimator's code has changed since the model was made.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from hpsearch import load_model, run_study
    >>> study = {"data": {"dataset": "iris"}, "search": {"trials": 2}, "final": "best"}
    >>> with TemporaryDirectory() as folder:
    ...     result = run_study(study, folder)
    ...     model = load_model(folder)
    >>> model.classes_.tolist()
    [0, 1, 2]
    """
    model = model_of_run(run, trusted)
    if model.caveat_:
        warn(model.caveat_, stacklevel=2)
    return model


def model_of_run(run: str | os.PathLike[str], trusted: Iterable[str] = ()) -> TunedModel:
    """Load as `load_model` does, for a caller that passes the model's `caveat_` on."""
    path = _model_path(Path(run).expanduser())
    trusted = [trusted] if isinstance(trusted, str) else list(trusted)
    # Naming a type is the user's leave to import its module.
    packages = {name.partition(".")[0] for name in trusted} - sys.modules.keys()
    if any(name.isidentifier() and find_spec(name) is None for name in packages):
        with suppress(InputError):  # A model file may be far from its run.
            sys.path.append(str(_find_run(path.parent)[1].directory))
    model = read_model(path, trusted)
    # Another model file, even if it lies in a run's folder, is not that run's.
    is_of_a_run = path.name == MODEL and (path.parent / SUMMARY).is_file()
    if is_of_a_run and not model.caveat_ and _may_be_stale(Path(run).expanduser(), path):
        from hpsearch.results.folder.staleness import stale_caveat  # It loads the study's schema.

        if caveat := stale_caveat(Path(run).expanduser()):
            model.caveat_ = caveat
    return model


def _may_be_stale(run: Path, model: Path) -> bool:
    """Whether there is a study file, code or a constraint to check. The check is slow to import."""
    if run not in (model, model.parent):
        return True
    with suppress(OSError):
        stored = b"".join((model.parent / name).read_bytes() for name in (STUDY, SUMMARY))
        return bool(re.search(rb'(?m)^(estimator|constraints):|"constraints": \{\s*"', stored))
    return False


def _model_path(path: Path) -> Path:
    if path.is_dir() and (path / MODEL).is_file():
        return path / MODEL
    if path.suffix != ".skops" and not zipfile.is_zipfile(path):
        return _find_run(path)[0] / MODEL
    return path


def _find_run(path: Path) -> Any:
    from hpsearch.results.folder.run_folder import RunFolder  # It loads the study's schema.

    return RunFolder.find(path)
