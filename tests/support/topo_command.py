"""Runs `topo` on text, and writes small topologies."""

from command import refusal, report

from workloads.topologies import smi_matrix

# The eight GPUs of a DGX-1: two links along this ring, and one across these pairs.
DOUBLE = [(0, 3), (3, 2), (2, 1), (1, 5), (5, 6), (6, 7), (7, 4), (4, 0)]
SINGLE = [(0, 1), (0, 2), (1, 3), (2, 6), (3, 7), (4, 5), (4, 6), (5, 7)]


def both_ways(pairs, value):
    return {ends: value for a, b in pairs for ends in ((a, b), (b, a))}


def cube(changes=(), gpus=8):
    cells = both_ways(DOUBLE, "NV2") | both_ways(SINGLE, "NV1") | dict(changes)
    return smi_matrix(gpus, lambda a, b: cells.get((a, b), "SYS"))


def listing(gpus, strengths, task=""):
    """A ListDevicesResponse as text, from {(from, to): strength}."""
    return "".join(
        f'local_device {{ name: "{task}/device:GPU:{gpu}" device_type: "GPU" locality {{ links {{ '
        + "".join(
            f'link {{ device_id: {b} type: "wire" strength: {strength} }} '
            for (a, b), strength in strengths.items()
            if a == gpu
        )
        + "} } }\n"
        for gpu in range(gpus)
    )


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def topo(command, content, *options, **keywords):
    return report("topo", command, "-", *options, input=as_bytes(content), **keywords)


def topo_refusal(command, content, *options):
    return refusal("topo", command, "-", *options, input=as_bytes(content))


def links_of(result, *columns):
    """{(from, to): value}, or a tuple of values."""
    values = [tuple(row[column] for column in columns) for row in result["links"]]
    ends = [(row["from"], row["to"]) for row in result["links"]]
    assert len(set(ends)) == len(ends)
    return {e: v[0] if len(v) == 1 else v for e, v in zip(ends, values, strict=True)}


def column(rows, name):
    return [row[name] for row in rows]


def number(name):
    return int(name[len(name.rstrip("0123456789")) :])
