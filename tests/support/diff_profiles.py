"""Writes profiles in a TPU's layout whose every time is known."""

from dataclasses import dataclass

from profiles import Profile


@dataclass(frozen=True)
class Op:
    name: str
    us: float
    scope: str = "mlp"
    shape: str = "f32[8,64]"
    opcode: str = "fusion"
    line: int = 10
    on_last_device_us: float | None = None


def add_call(plane, module, program, ops, start, is_last, scale):
    now = start
    for op in ops:
        us = op.on_last_device_us if is_last and op.on_last_device_us else op.us
        us = round(us * scale * 64) / 64  # Exact in binary and in picoseconds.
        if op.shape:
            text = f"%{op.name} = {op.shape} {op.opcode}({op.shape} %x)"
            origin = {"tf_op": f"jit(f)/{op.scope}/mul:", "source": f"model.py:{op.line}"}
            plane.op(text, now, us, program, **origin)
        else:
            plane.op(op.name, now, us, program)
        now += us
    plane.add("XLA Modules", f"{module}({program})", start, now - start)
    return now


def write_calls(path, calls, *, devices=1, idle_us=100, numbers=None, scales=None, **plane_stats):
    """`calls` are (module, program id, ops). Each is a step too, unless `numbers` is empty."""
    profile = Profile()
    planes = [profile.tpu(ordinal) for ordinal in range(devices)]
    numbers = range(len(calls)) if numbers is None else numbers
    now = 1000
    for i, call in enumerate(calls):
        scale = scales[i] if scales else 1
        end = max(add_call(plane, *call, now, plane is planes[-1], scale) for plane in planes)
        for plane in planes if numbers else ():
            plane.add("Steps", str(numbers[i]), now, end - now)
        now = end + round(idle_us * scale * 64) / 64
    planes[0].stats(**plane_stats)
    return profile.save(path.parent, path.name)


def write_steps(path, ops, *, steps=12, program=1, **options):
    count = len(options.get("scales") or options.get("numbers") or range(steps))
    return write_calls(path, [("jit_f", program, ops)] * count, **options)
