"""Writes small files of benchmark results."""

import json

STEADY = (1.0, 1.004, 0.996, 1.002, 0.998)


def steady(value):
    return [value * wobble for wobble in STEADY]


def write_csv(path, results):
    """`results` maps a name to its wall times."""
    rows = [f"{name},{value}" for name, values in results.items() for value in values]
    path.write_text("\n".join(["name,value", *rows, ""]))
    return path


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1))
    return path


def write_entries(path, entries, **header):
    """Writes the JSON form of TestResults."""
    return write_json(path, {"entries": {"entry": entries}, **header})


def by_key(rows):
    return {(row["name"], row["metric"]): row for row in rows}


def wall_times(rows):
    return {row["name"]: row for row in rows if row["metric"] == "wall_time"}
