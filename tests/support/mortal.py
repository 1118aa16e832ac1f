"""Work on which a worker process dies."""

import os
import signal
from pathlib import Path

from xplainer import UsageError


def answer(item):
    path = Path(item)
    if path.name == "refused":
        raise UsageError(item)
    if path.name == "always" or (path.name == "once" and not path.exists()):
        path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return path.name
