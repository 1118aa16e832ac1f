"""`python -m xplainer` is the command, for where it is not on the PATH."""

import os
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    os.environ["XPLAINER_INSTALLED_PYTHON"] = sys.executable
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("bin") / "xplainer", ["xplainer", *sys.argv[1:]])
