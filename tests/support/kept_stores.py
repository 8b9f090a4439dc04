"""The stores that earlier releases wrote."""

import json
import shlex


def differences(kept, zebra):
    """The commands in its expected.json that now print other rows, with those. Columns may be added."""
    found = {}
    for command, expected in json.loads((kept / "expected.json").read_text("utf-8")).items():
        rows = [{name: row[name] for name in expected[0]} for row in zebra(*shlex.split(command), "-o", "json").json]
        if rows != expected:
            found[command] = rows
    return found
