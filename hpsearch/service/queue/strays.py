"""Run folders that have no entry, as after a part of the service's folder was restored."""

import logging
from collections.abc import Iterator
from pathlib import Path

from hpsearch.service.admission import file_ids
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.status import final_status
from hpsearch.service.queue.studies import Entry, StudyQueue, StudyState
from hpsearch.spec.source import StudySource
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError


def stray_entries(folder: ServiceFolder, queue: StudyQueue) -> Iterator[Entry]:
    """One that had not ended is cancelled, since nothing says whether it is still wanted."""
    for path in sorted(folder.studies.glob(f"[!.]*/{files.STUDY}")):
        if queue.find(name := path.parent.name):
            continue
        try:
            study, summary = StudySource(path).written, folder.run(name).summary()
            if summary is None or summary.name != name:
                raise InputError("it is not the run of a study of that name.")
            uploaded = {key: Path(each).parent.name for key, each in file_ids(study).items()}
        except InputError as error:
            logging.getLogger(__name__).warning("%s is left as it is: %s", path.parent, error)
            continue
        study.pop("directory", None)
        study.get("search", {}).pop("cluster", None)
        if uploaded:
            study["data"] |= uploaded
        state = StudyState.DONE if summary.concluded else StudyState.CANCELLED
        yield Entry(name, study, state, "", path.stat().st_mtime, status=final_status(summary))
