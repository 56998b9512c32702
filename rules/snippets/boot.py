"""The file that ModelArts starts for `npumigrate submit`. It starts the script in its own folder, with its arguments.

The platform's working folder varies, and its parameters can only be pairs of a name and a value.
"""

import json
import os
import sys


def command_line(typed, from_platform):
    """The words that were typed, and then those of the platform that do not just repeat them."""
    repeats = set(typed) | {name + "=" + value for name, value in zip(typed, typed[1:])}
    return typed + [word for word in from_platform if word not in repeats or "=" not in word]


def main():
    start = json.loads(os.environ["NPUMIGRATE_START"])
    root = os.path.dirname(os.path.abspath(__file__))
    paths = [os.path.join(root, folder) for folder in start["path"]]
    if paths:
        os.environ["PYTHONPATH"] = os.pathsep.join(paths + [os.environ.get("PYTHONPATH", "")]).rstrip(os.pathsep)
    os.environ["PYTHONUNBUFFERED"] = "1"  # so that the log shows each line at once
    folder = os.path.join(root, start["folder"])
    if not os.path.isdir(folder):  # OBS keeps no empty folders
        os.makedirs(folder)
    os.chdir(folder)
    typed = [word.replace("<npumigrate-code>", root) for word in start["arguments"]]
    os.execv(sys.executable, [sys.executable] + start["program"] + command_line(typed, sys.argv[1:]))


if __name__ == "__main__":
    main()
