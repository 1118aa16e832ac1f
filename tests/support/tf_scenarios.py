"""Real TensorFlow clients and servers, in one process so that it is imported once.

Each line of input is a JSON list: a function's name and its arguments. Each line of output has its
result or its error.
"""

import contextlib
import io
import json
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf2
import tensorflow.compat.v1 as tf
from tensorflow.python.profiler.internal._pywrap_traceme import traceme_enabled

from workloads import tf_client, tf_master
from workloads.servers import held_port

servers = []
job_ended = threading.Event()
profiled = {"steps": 0}


def client(target, unseeded=False):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        tf_client.main(target, unseeded)
    return printed.getvalue()


def new_master(cpus=2, tasks=1, absent_ports=()):
    ports = [held_port() for _ in range(tasks)]
    servers.extend(tf_master.start_task(port, cpus, [*ports, *absent_ports]) for port in ports)
    return f"localhost:{ports[0]}"


def echo_every_dtype(target):
    """Feeds and fetches one tensor of each type that TensorFlow can, and gives their names."""
    numbers = np.array([[0, 1, -1], [1, 0, -2]])
    feed = {}
    for dtype in sorted({tf2.dtypes.as_dtype(n) for n in range(1, 34)}, key=lambda d: d.name):
        if dtype not in (tf.resource, tf.variant, tf.string):
            value = numbers.astype(dtype.as_numpy_dtype)
            feed[tf.placeholder(dtype, name=dtype.name)] = value
    feed[tf.placeholder(tf.string, name="string")] = [b"", b"\xff" * 300]
    with tf.Session(target) as session:
        for placeholder, value in feed.items():
            session.run(
                tf.identity(placeholder, name=f"{placeholder.op.name}_out"), {placeholder: value}
            )
    return [placeholder.op.name for placeholder in feed]


def save_files(target, folder):
    """Saves a checkpoint, writes a file from within a function, and then reads a variable."""
    weight = tf.get_variable("saved", initializer=1.0)

    @tf2.function
    def write():
        tf.io.write_file(f"{folder}/note", "recorded")
        return True

    with tf.Session(target) as session:
        session.run(weight.initializer)
        tf.train.Saver().save(session, f"{folder}/model", write_meta_graph=False)
        session.run(write())
        session.run(weight)


def two_callables(target):
    x = tf.placeholder(tf.float32, name="x")
    outputs = [tf.add(x, 1.0, name="more"), tf.subtract(x, 1.0, name="less")]
    with tf.Session(target) as session:
        calls = [
            session._make_callable_from_options(
                tf_client.config_pb2.CallableOptions(feed=["x:0"], fetch=[output.name])
            )
            for output in outputs
        ]
        results = [float(call(np.array(5, np.float32))[0]) for call in reversed(calls)]
        calls.clear()
    return results


def large_step(target, size_bytes):
    x = tf.placeholder(tf.uint8, name="x")
    value = np.random.default_rng(0).integers(0, 256, size_bytes, np.uint8)
    with tf.Session(target) as session:
        return bool((session.run(tf.bitwise.invert(x), {x: value}) == ~value).all())


def concurrent_clients(target, clients, steps):
    def count(factor):
        with tf.Graph().as_default(), tf.Session(target) as session:
            x = tf.placeholder(tf.int32, name="x")
            y = tf.multiply(x, factor, name="y")
            return [int(session.run(y, {x: step})) for step in range(steps)]

    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(count, range(clients)))


def time_out(target, timeout_ms=300):
    """A step that waits on an empty queue until its deadline, then one that succeeds."""
    queue = tf.FIFOQueue(1, tf.int32, shapes=[()])
    take, size, close = queue.dequeue(name="take"), queue.size(name="size"), queue.close()
    with tf.Session(target) as session:
        try:
            session.run(take, options=tf.RunOptions(timeout_in_ms=timeout_ms))
        except tf.errors.OpError as error:
            # A master misses a deadline that passes while it prepares the graph. The step then
            # waits on, and the session cannot close until the queue has.
            return [type(error).__name__, int(session.run([size, close])[0])]


def hand_over(target, master):
    """One thread waits on a queue until another fills it. A session that goes straight to the
    master tells when the first has arrived."""
    queue = tf.FIFOQueue(1, tf.int32, shapes=[()], name="handover")
    arrivals = tf.FIFOQueue(1, tf.int32, shapes=[()], shared_name="arrivals")
    with tf.control_dependencies([arrivals.enqueue(0)]):
        take = queue.dequeue(name="take")
    put, arrived = queue.enqueue(7, name="put"), arrivals.dequeue()
    with tf.Session(target) as session, ThreadPoolExecutor(1) as pool:
        taken = pool.submit(session.run, take)
        with tf.Session(f"grpc://{master}") as witness:
            witness.run(arrived)
        session.run(put)
        return int(taken.result())


def feed_iterator_handle(target):
    """Fetches an iterator's handle as a string, and feeds it to choose that iterator."""
    iterator = tf.data.make_initializable_iterator(tf.data.Dataset.range(5, 8))
    chosen = tf.placeholder(tf.string, [])
    element = tf.data.Iterator.from_string_handle(chosen, tf.int64).get_next()
    with tf.Session(target) as session:
        session.run(iterator.initializer)
        handle = session.run(iterator.string_handle(name="handle"))
        return [int(session.run(element, {chosen: handle})) for _ in range(3)]


def with_cluster_def(target, addresses):
    cluster = tf.train.ClusterSpec({"other": addresses}).as_cluster_def()
    with tf.device("/job:other/task:1"):
        x = tf.placeholder(tf.float32, name="x")
        y = tf.square(x, name="y")
    with tf.Session(target, config=tf.ConfigProto(cluster_def=cluster)) as session:
        return float(session.run(y, {x: 3.0}))


def train_on_two_tasks(target, steps, metadata_path):
    with tf.device("/job:worker/task:1/cpu:0"):
        x = tf.placeholder(tf.float32, [64, 64], name="x")
        product = tf.matmul(x, x, name="layer/product")
    with tf.device("/job:worker/task:0/cpu:0"):
        total = tf.reduce_sum(product, name="total")
    feed = {x: np.eye(64)}
    metadata = tf.RunMetadata()
    with tf.Session(target) as session:
        for _ in range(steps - 1):
            session.run(total, feed)
        session.run(total, feed, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)
    Path(metadata_path).write_bytes(metadata.SerializeToString())


def remote_eager(address):
    """Today's client, which uses other services than the master's. It changes this process."""
    from tensorflow.python.eager import context

    with context.eager_mode():
        tf2.config.experimental_connect_to_host(address, job_name="worker")
        with tf2.device("/job:worker/task:0/cpu:0"):
            return tf2.matmul([[2.0]], [[21.0]]).numpy().item()


def start_profiled_job():
    port = held_port()
    tf2.profiler.experimental.server.start(port)
    x = tf.placeholder(tf.float32, name="x")
    y = tf.matmul(x, x, name="busy_product")
    session = tf.Session()

    def work():
        while not job_ended.wait(0.01):
            began_profiled = traceme_enabled()
            session.run(y, {x: np.eye(32)})
            profiled["steps"] += began_profiled and traceme_enabled()

    threading.Thread(target=work, daemon=True).start()
    return f"localhost:{port}"


def profiled_steps():
    return profiled["steps"]


def stop_profiled_job():
    job_ended.set()


if __name__ == "__main__":
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            with tf.Graph().as_default():
                answer = {"result": globals()[name](*arguments)}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), flush=True)
