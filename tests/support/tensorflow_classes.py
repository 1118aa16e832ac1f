"""TensorFlow's own message classes, taken from its wheel without the seconds of importing it."""

import ast
import importlib.util
import mmap
import re
from functools import cache
from pathlib import Path

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, wrappers_pb2

WHEEL = Path(importlib.util.find_spec("tensorflow").origin).parent
MODULES = (
    "tsl/profiler/protobuf/xplane_pb2.py",
    "core/framework/device_attributes_pb2.py",
    "compiler/xla/tsl/protobuf/test_log_pb2.py",
)
EMBEDDED = {
    "ListDevicesResponse": "libtensorflow_cc.so.2",
    "NewReplaySession": "python/lib_pywrap_tensorflow_common.so",
}


def embedded_message(name, library):
    """A message that has no Python class, from the descriptors compiled into a library."""
    with (
        (WHEEL / library).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code,
    ):
        at = code.find(bytes([0x0A, len(name)]) + name.encode() + b"\x12")
        assert at > 0, name
        one_byte = code[at - 2] == 0x22
        size = code[at - 1] if one_byte else (code[at - 2] & 0x7F) | (code[at - 1] << 7)
        return descriptor_pb2.DescriptorProto.FromString(code[at : at + size])


@cache
def pool():
    types = descriptor_pool.DescriptorPool()
    for module in (any_pb2, wrappers_pb2):
        types.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for module in MODULES:
        literal = re.search(r"AddSerializedFile\((b'.*')\)", (WHEEL / module).read_text())[1]
        types.AddSerializedFile(ast.literal_eval(literal))
    messages = [embedded_message(name, library) for name, library in EMBEDDED.items()]
    types.Add(
        descriptor_pb2.FileDescriptorProto(
            name="embedded.proto",
            package="tensorflow",
            syntax="proto3",
            dependency=["tensorflow/core/framework/device_attributes.proto"],
            message_type=messages,
        )
    )
    return types


def message_class(name):
    """`name` is relative to the package `tensorflow`, such as "profiler.XSpace"."""
    return message_factory.GetMessageClass(pool().FindMessageTypeByName(f"tensorflow.{name}"))
