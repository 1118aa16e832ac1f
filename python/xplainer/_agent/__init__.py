"""The code that works inside the profiled process.

`xplainer run` copies this folder, under another name, into processes that have no xplainer. So it
imports only itself, the standard library and the framework that the process has loaded.
"""

#: How the file name of the agent's code starts there. Warnings, logging, JAX's tracebacks and
#: PyTorch's compiler all look past frames of such a name, as they must look past ours.
FILE_NAME = "<frozen importlib._bootstrap "
#: That of a hook's wrapper, which the compiler must be able to trace through.
WRAPPER_FILE = "<importlib._bootstrap xplainer_agent>"
#: That of a wrapper around what may call the user's code, which a tracer follows into it.
OPEN_WRAPPER_FILE = WRAPPER_FILE + " open>"
#: In a process that has imported xplainer itself, the files keep their paths.
OWN_FILES = (FILE_NAME + "xplainer_agent.", WRAPPER_FILE) + (
    () if __name__ == "xplainer_agent" else (__file__.rpartition("__init__")[0],)
)
