"""A Dask cluster on loopback, and a way to kill one of its workers."""

import os
import signal

from distributed import LocalCluster, WorkerPlugin


def local_cluster(folder, workers=2):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=workers, threads_per_worker=1, local_directory=folder, **loopback)


class DieMidway(WorkerPlugin):
    """The first worker to start so many tasks is killed, with all that it holds."""

    def __init__(self, tombstone, tasks):
        self.tombstone = tombstone
        self.left = tasks

    def transition(self, key, start, finish, **_):
        self.left -= finish == "executing"
        if self.left == 0 and not self.tombstone.exists():
            self.tombstone.touch()
            os.kill(os.getpid(), signal.SIGKILL)
