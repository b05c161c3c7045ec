"""Starting the backend that a study asks for."""

from typing import Any

from hpsearch.search.backends.base import Backend
from hpsearch.search.backends.fork_server import PRELOAD, cancel_early
from hpsearch.search.backends.local import LocalBackend
from hpsearch.search.backends.resources import Resources
from hpsearch.search.backends.slots import Slots, resources_of, slots_here
from hpsearch.spec.families import is_class
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError


def start_backend(spec: StudySpec) -> Backend:
    if spec.external:
        message = (
            "these trials run elsewhere. Take them one by one with `hpsearch ask`, or send the "
            "study to the service with `hpsearch submit`."
        )
        raise InputError(message, "external")
    search = spec.search
    if search.cluster is None:
        slots = slots_here(spec)
        return LocalBackend(slots.workers, gpus=slots.gpus, **_options(spec, slots.resources))
    cancel_early()
    try:
        from hpsearch.search.backends.cluster import ClusterBackend
    except ImportError:
        message = 'a cluster needs an extra. In the checkout: pip install ".[cluster]"'
        raise InputError(message, "search.cluster") from None
    options = _options(spec, resources_of(spec))
    return ClusterBackend(search.cluster, search.workers, spec.resources, **options)


def start_one_slot(spec: StudySpec) -> LocalBackend:
    """A worker like those of the study, on this machine, for a short trial."""
    slots = Slots(1, resources_of(spec)) if spec.search.cluster else slots_here(spec)
    options = _options(spec, slots.resources)
    options.update(trial_timeout=None, grace=min(spec.grace, 1))
    return LocalBackend(1, gpus=slots.gpus, **options)


def _options(spec: StudySpec, resources: Resources) -> dict[str, Any]:
    return {
        # The fork server that began before the study was read serves any family of ours.
        "preload": PRELOAD[spec.kind if all(map(is_class, spec.families)) else "network"],
        "resources": resources,
        "trial_timeout": spec.search.trial_timeout,
        "grace": spec.grace,
        "stops_itself": spec.kind == "command",
    }
