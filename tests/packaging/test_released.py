"""What users stored with each release opens whole. expected.json holds what that release read."""

import json

import pytest
from command import ROOT, report

CASES = [
    pytest.param(file.parent, command, tables, id=f"{file.parent.name} {command}")
    for file in sorted((ROOT / "tests" / "released").glob("*/expected.json"))
    for command, tables in json.loads(file.read_text()).items()
]


@pytest.mark.parametrize(("folder", "command", "tables"), CASES)
def test_a_stored_file_reads_as_it_did(folder, command, tables):
    read = report(*command.split(), cwd=folder)
    assert not read.codes & {"truncated", "truncated_log", "unknown_records", "unknown_fields"}
    for name, expected in tables.items():
        assert [{key: row[key] for key in expected[0]} for row in read[name]] == expected
