"""Python runs this at its start, since `xplainer run` puts it first on PYTHONPATH."""

import importlib
import os
import sys


def load_agent(folder):  # type: (str) -> None
    from importlib.machinery import FileFinder, SourceFileLoader

    package = importlib.import_module("xplainer_agent")

    class Loader(SourceFileLoader):
        def get_code(self, name):  # type: ignore[no-untyped-def]
            return compile(self.get_data(self.path), package.FILE_NAME + name + ">", "exec")

    sys.path_importer_cache[package.__path__[0]] = FileFinder(
        package.__path__[0], (Loader, [".py"])
    )
    importlib.import_module("xplainer_agent.start").Agent(folder)


def main():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    # Any Python that the script starts comes here, so this file's syntax is that of all versions.
    if sys.version_info[:2] >= (3, 9) and "xplainer_agent" not in sys.modules:
        load_agent(here)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    # The environment may have a sitecustomize of its own, which this one has hidden.
    this = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    main()
