"""Prints what XProf's tools say of a profile: xprof_tools.py FILE TOOL...

It runs apart from the tests, since XProf and TensorFlow cannot share a process.
"""

import json
import sys

from xprof.convert import raw_to_tool_data


def rows(table):
    names = [column["id"] for column in table["cols"]]
    return [
        dict(zip(names, (cell and cell["v"] for cell in row["c"]), strict=False))
        for row in table["rows"]
    ]


def answer(path, tool):
    data = json.loads(
        raw_to_tool_data.xspace_to_tool_data([path], tool, {"use_saved_result": False})[0]
    )
    first = data[0] if isinstance(data, list) else data
    return data if tool in ("memory_profile", "overview_page") else rows(first)


print(json.dumps({tool: answer(sys.argv[1], tool) for tool in sys.argv[2:]}))
