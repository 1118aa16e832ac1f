"""Builds the HLO of small programs."""

from benchmarks.wire import message

TYPES = {"pred": 1, "s8": 2, "s32": 4, "f32": 11, "f64": 12, "bf16": 16, "f8e4m3fn": 20}


def shape(element_type, *dimensions, order=(), tile=(), space=0):
    layout = [*((1, axis) for axis in order), (8, space)]
    layout += [(6, message(*((1, size) for size in tile)))] if tile else []
    fields = [(2, TYPES[element_type]), *((3, size) for size in dimensions)]
    return message(*fields, *([(5, message(*layout))] if order else []))


def tuple_of(*members):
    return message((2, 13), *((4, member) for member in members))


def instruction(number, name, opcode, result=None, operands=(), scope=None, more=()):
    fields = [(1, name), (2, opcode), (3, result or shape("f32", 8)), (35, number), *more]
    fields += [(36, operand) for operand in operands]
    if scope:
        fields.append((7, message((2, f"jit(step)/{scope}/{opcode}"), (3, "model.py"), (4, 12))))
    return message(*fields)


def computation(number, *instructions):
    return message((1, f"computation.{number}"), *((2, each) for each in instructions), (5, number))


def module(*instructions, called=(), more=()):
    entry = message((1, "main"), *((2, each) for each in instructions), (5, 1))
    computations = [(3, each) for each in (*called, entry)]
    return message((1, message((1, "jit_step"), *computations, (6, 1), *more)))


def device_assignment(*partitions):
    """The module's field. Each partition lists its replicas' devices."""
    devices = [(3, message(*((1, device) for device in each))) for each in partitions]
    return (15, message((1, len(partitions[0])), (2, len(partitions)), *devices))


def replica_groups(*groups):
    """An instruction's fields."""
    return [(49, message(*((1, member) for member in group))) for group in groups]
