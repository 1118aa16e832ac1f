"""Reads and writes replay logs with TensorFlow's own schemas, independently of xplainer."""

import ast
import itertools
import mmap
import re
import struct
from functools import cache

import google_crc32c
from google.protobuf import (
    any_pb2,
    descriptor_pb2,
    descriptor_pool,
    duration_pb2,
    message_factory,
    text_format,
    wrappers_pb2,
)
from tensorflow_classes import WHEEL

# These have no Python module; their descriptors are compiled into a library.
LIBRARIES = {
    "tensorflow/core/protobuf/master.proto": "libtensorflow_cc.so.2",
    "tensorflow/core/protobuf/replay_log.proto": "python/lib_pywrap_tensorflow_common.so",
}
CLOCK_US = itertools.count(10**15, 1000)
POOL = descriptor_pool.DescriptorPool()
for well_known in (any_pb2, duration_pb2, wrappers_pb2):
    POOL.AddSerializedFile(well_known.DESCRIPTOR.serialized_pb)


def serialized_schema(name):
    if name in LIBRARIES:
        with (
            (WHEEL / LIBRARIES[name]).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code,
        ):
            start = code.find(bytes([0x0A, len(name)]) + name.encode() + b"\x12")
            return code[start : code.find(b"b\x06proto3", start) + 8]
    module = re.sub("^xla/", "compiler/xla/", name.removeprefix("tensorflow/"))
    source = (WHEEL / module.replace(".proto", "_pb2.py")).read_text()
    return ast.literal_eval(re.search(r"AddSerializedFile\((b'.*')\)", source)[1])


@cache
def load_schema(name):
    if not name.startswith("google/"):
        schema = descriptor_pb2.FileDescriptorProto.FromString(serialized_schema(name))
        for dependency in schema.dependency:
            load_schema(dependency)
        POOL.Add(schema)


def tf_class(name):
    load_schema("tensorflow/core/protobuf/replay_log.proto")
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"tensorflow.{name}"))


def tf_message(name, text):
    return text_format.Parse(text, tf_class(name)())


def op(text):
    return tf_message("ReplayOp", text)


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(payload):
    length = struct.pack("<Q", len(payload))
    return length + checksum(length) + payload + checksum(payload)


def write_log(path, ops):
    path.write_bytes(b"".join(framed(o.SerializeToString()) for o in ops))
    return path


def read_log(path):
    data, ops, at = path.read_bytes(), [], 0
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        payload = data[at + 12 : at + 12 + length]
        assert data[at : at + length + 16] == framed(payload)
        ops.append(tf_class("ReplayOp").FromString(payload))
        at += length + 16
    return ops


def kinds(ops):
    return [o.WhichOneof("op") for o in ops]


def session_start(handle="s", devices=""):
    return [
        op(f'new_replay_session {{ session_handle: "{handle}" devices {{ {devices} }} }}'),
        op(f'create_session {{ }} create_session_response {{ session_handle: "{handle}" }}'),
    ]


def step(tensor="dtype: DT_FLOAT float_val: 1", name="y:0", start_us=None, duration_us=100):
    start_us = start_us or next(CLOCK_US)
    return op(f"""
        run_step {{ session_handle: "s" fetch: "{name}" }}
        run_step_response {{ tensor {{ name: "{name}" tensor {{ {tensor} }} }} }}
        start_time_us: {start_us} end_time_us: {start_us + duration_us}""")
