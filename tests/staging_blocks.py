"""What the tests of staging blocks share."""

import ast

# Runs train.ipynb as a kernel does, with IPython's event after each cell.
KERNEL = """
import json, os, sys, types
callbacks = []
events = types.SimpleNamespace(register=lambda event, function: callbacks.append(function))
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(events=events))
leave = os._exit
for cell in json.load(open("train.ipynb"))["cells"]:
    exec("".join(cell["source"]))
    for callback in callbacks:
        callback(None)
sys.stdout.flush()
leave(0)
"""


def steps_in(code):
    """The steps of a block in either form, such as "download('data', '--data_url')"."""
    calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    [stage] = [call for call in calls if ast.unparse(call.func) in ("stage", "npumigrate_obs.stage")]
    return [ast.unparse(step).replace("npumigrate_obs.", "") for step in stage.args[1:]]
