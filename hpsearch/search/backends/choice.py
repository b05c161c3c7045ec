"""Starting the backend that a study asks for."""

from typing import Any

from hpsearch.search.backends.base import Backend
from hpsearch.search.backends.fork_server import PRELOAD, cancel_early
from hpsearch.search.backends.local import LocalBackend
from hpsearch.search.backends.resources import Resources
from hpsearch.spec import defaults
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
    options: dict[str, Any] = {
        "preload": PRELOAD[spec.kind],
        "trial_timeout": search.trial_timeout,
    }
    if search.cluster is None:
        # A lone fit may use every core, unless its last digits must repeat on any machine.
        is_lone = spec.space == {} and search.workers is None
        workers = 1 if is_lone else search.workers or defaults.workers()
        has_all_cores = is_lone or (spec.kind == "function" and workers == 1)
        threads = None if has_all_cores and not search.reproducible else 1
        return LocalBackend(workers, resources=Resources(threads), **options)
    cancel_early()
    try:
        from hpsearch.search.backends.cluster import ClusterBackend
    except ImportError:
        message = 'a cluster needs an extra. In the checkout: pip install ".[cluster]"'
        raise InputError(message, "search.cluster") from None
    return ClusterBackend(search.cluster, search.workers, **options)
