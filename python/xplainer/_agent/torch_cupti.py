"""CUPTI, NVIDIA's tracer, which PyTorch attaches to the driver and then leaves there.

While it stays, each launch is slower. Attaching and detaching both wait for every stream.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from . import torch_native as native
from .process import libc, native_variable, skip_native_destructors

torch: Any = sys.modules["torch"]

TEARDOWN = "TEARDOWN_CUPTI"
KINETO_CUPTI = "_ZN9libkineto16CuptiActivityApi9singletonEv"
KINETO_DETACH = "_ZN9libkineto16CuptiActivityApi15teardownContextEv"
#: Before this version of CUDA, attaching it a second time can crash.
FIRST_TO_REATTACH = (12, 6)
#: Detaching takes about 10 ms, and a third of a second among busy threads.
DETACH_PATIENCE_S = 5
POLL_S = 0.0005
EVENT_WITHOUT_TIMING = 2
NOT_READY = 600


def devices_in_use() -> list[int]:
    """Asking a device that the script has not used would take memory on it."""
    if not torch.cuda.is_initialized():
        return []
    return list(filter(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count())))


@contextlib.contextmanager
def behind_all_streams(driver: Any, ordinal: int) -> Iterator[ctypes.c_void_p]:
    """An event that follows all the work of a device, and holds none of it up."""
    device, context, event = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p()
    with contextlib.ExitStack() as undo:
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        if driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0:
            undo.callback(driver.cuDevicePrimaryCtxRelease_v2, device)
        if driver.cuCtxPushCurrent_v2(context) == 0:
            undo.callback(driver.cuCtxPopCurrent_v2, ctypes.byref(ctypes.c_void_p()))
        if driver.cuEventCreate(ctypes.byref(event), EVENT_WITHOUT_TIMING) == 0:
            undo.callback(driver.cuEventDestroy_v2, event)
            driver.cuCtxRecordEvent(context, event)
        yield event


def wait_for_all_streams(give_up: Callable[[], bool]) -> bool:
    """Gives whether they are idle. A driver that cannot tell, as before CUDA 12.5, says yes."""
    try:
        driver = ctypes.PyDLL("libcuda.so.1", os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return True
    for ordinal in devices_in_use() if hasattr(driver, "cuCtxRecordEvent") else ():
        with behind_all_streams(driver, ordinal) as event:
            while driver.cuEventQuery(event) == NOT_READY:
                if give_up():
                    return False
                time.sleep(POLL_S)
    return True


def threads() -> set[str]:
    return set(os.listdir("/proc/self/task"))


class Cupti:
    def __init__(self) -> None:
        self.is_attached = False
        #: A graph that was traced keeps pointers into it, and its next replay would fail.
        self.must_stay = False
        #: Only its trace tells whether a capture saw a graph, which a library may have launched.
        self.unread_captures = 0

    def may_detach(self) -> bool:
        version = tuple(map(int, (torch.version.cuda or "0").split(".")[:2]))
        symbols = KINETO_CUPTI, KINETO_DETACH, "cudaRuntimeGetVersion"
        return (
            self.is_attached
            and not (self.must_stay or self.unread_captures)
            and version >= FIRST_TO_REATTACH
            and not libc.getenv(TEARDOWN.encode())  # Then the script has chosen.
            and all(hasattr(native.library(), name) for name in symbols)
        )

    def detach(self) -> None:
        """A new thread of Kineto's has the next call to CUDA do it, which is the only safe way."""
        library = native.library()
        get = library[KINETO_CUPTI]
        get.restype = ctypes.c_void_p
        self.must_stay = True  # Unless this comes to its end.
        with native_variable(TEARDOWN, "1"):
            earlier = threads()
            library[KINETO_DETACH](ctypes.c_void_p(get()))
            new = threads() - earlier
            deadline_s = time.monotonic() + DETACH_PATIENCE_S
            try:
                while new & threads() and time.monotonic() < deadline_s:
                    time.sleep(POLL_S)
                    library.cudaRuntimeGetVersion(ctypes.byref(ctypes.c_int()))
            finally:
                if new & threads():
                    skip_native_destructors()  # They would wait for that thread.
                else:
                    self.is_attached = self.must_stay = False


cupti = Cupti()
