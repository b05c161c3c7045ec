"""Whether a run's winner and model are still those of its study. Every way in asks here."""

from contextlib import suppress
from pathlib import Path

from hpsearch.objectives.sources import EditWatch, local_sources
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.spec.dimensions import canonical
from hpsearch.spec.resolved import flat_settings
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError, SearchError
from hpsearch.utils.run_files import DATABASE, MODEL, RESOLVED

_BUDGET = ("search.", "time_limit", "resources")
"""These say how hard to look, and are often set on the command line."""


def stale_caveat(run: Path) -> str | None:
    """The warning for whoever takes the results of a run folder, study file or model file."""
    if not (changed := ", ".join(changed_since(run))):
        return None
    return f"These results are stale: {changed} changed since they were made. Run the study again."


def changed_since(run: Path) -> list[str]:
    """The study's keys and the files of its code that differ from what the results were made by."""
    changed: list[str] = []
    with suppress(InputError, SearchError):  # A model may be far from its run, or its database.
        folder, spec, summary = RunFolder.find(run.parent if run.name == MODEL else run)
        if run.is_file() and run.parent != folder.path:
            changed += _edited_keys(StudySource(run).spec, folder, spec)
        if summary.concluded and summary.concluded.constraints != spec.objectives.constraints:
            changed.append("`constraints`")
        changed += _edited_code(folder, spec)
    return list(dict.fromkeys(changed))


def _edited_keys(written: StudySpec, folder: RunFolder, stored: StudySpec) -> list[str]:
    if not (folder / RESOLVED).is_file() or not (record := folder.resolved(stored.search.storage)):
        return []
    now = flat_settings(written, only_written=True)
    return [
        f"`{key}`"
        for key in record.written | now
        if not key.startswith(_BUDGET)
        and canonical(now.get(key)) != canonical(record.written.get(key))
        and (key not in now or canonical(now[key]) != canonical(record.settings.get(key)))
    ]


def _edited_code(folder: RunFolder, spec: StudySpec) -> list[str]:
    modules = [name.replace(":", ".").rpartition(".")[0] for name in spec.families]
    if not (spec.command or spec.function or local_sources(modules, spec.directory)):
        return []
    from hpsearch.search.storage.database import Database  # It loads SQLAlchemy.
    from hpsearch.search.storage.store import read_sources

    sources = read_sources(Database(folder / DATABASE, spec.search.storage), spec.name)
    return list(EditWatch(sources, spec.directory).edited())
