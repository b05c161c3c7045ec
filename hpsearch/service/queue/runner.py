"""The process of one queued study. Its arguments are the folder, and the order as a JSON file.

It prints nothing but the reason why it failed, which a full disk cannot lose.
"""

import json
import math
import os
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from hpsearch.spec import exact_json
from hpsearch.utils import clock
from hpsearch.utils.errors import InputError, SearchError

_LEAST_SECONDS = 15
"""What a restart leaves of a time limit, at least: enough to start and to save a model."""
_MOST_REASON = 4000
_SECONDS_FOR_THE_LOCK = 30


def main() -> None:
    began, reasons = clock.now(), os.fdopen(os.dup(1), "w", errors="backslashreplace")
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(OSError):  # When memory runs out, Linux is to end a study, and not the server.
        Path("/proc/self/oom_score_adj").write_text("800")
    folder, order = map(Path, sys.argv[1:])
    del sys.argv[1:]  # An estimator's code may parse them.
    try:
        _run(folder, exact_json.loads(order.read_text()), began)
        os._exit(0)
    except KeyboardInterrupt:
        reason = "it was interrupted."
    except (InputError, SearchError) as error:
        reason = str(error)
    except MemoryError:
        reason = "it ran out of memory."
    except Exception as error:
        with suppress(OSError):
            traceback.print_exc()
        reason = f"{type(error).__name__}: {error}"
    print(reason[:_MOST_REASON], file=reasons, flush=True)
    os._exit(1)  # A thread may be deep in a fit, and nothing is left to save.


def _run(path: Path, order: dict[str, Any], began: float) -> None:
    from hpsearch.run.api import run
    from hpsearch.service.folder import ServiceFolder
    from hpsearch.service.queue.status import StatusLog
    from hpsearch.spec.resolved import Resolved
    from hpsearch.spec.source import StudySource
    from hpsearch.utils.atomic import replace_file

    folder, spent, spec = ServiceFolder(path), order["spent"], StudySource(order["study"]).spec
    overrides = [f"search.{key}={json.dumps(each)}" for key, each in order["search"].items()]
    if spent and spec.search.timeout:
        overrides.append(f"search.timeout={max(spec.search.timeout - spent, 1):f}")
    began -= max(min(spent, (spec.time_limit or math.inf) - _LEAST_SECONDS), 0)

    def publish(status: dict[str, Any]) -> None:
        with suppress(OSError):
            replace_file(folder.status(spec.name), json.dumps(status), sync=False)

    run_folder = folder.run(spec.name)
    if run_folder.path.exists():  # The process of a server that was killed may still be dying.
        with FileLock(run_folder / ".lock", timeout=_SECONDS_FOR_THE_LOCK):
            pass
    listener = StatusLog(folder.events(spec.name), publish)
    inherited = order["inherited"] and Resolved.model_validate(order["inherited"])
    run(StudySource(order["study"], overrides), run_folder, listener, began, inherited=inherited)


if __name__ == "__main__":
    main()
