"""Starts the simulator. Python imports this file by itself, because its folder is on PYTHONPATH.

So the script is the real `__main__`, with no launcher above it, and Python processes that it starts
are observed too. Those may be of any version, so this file uses no syntax that is newer than 2.7.
"""
# mypy: allow-untyped-defs, allow-untyped-calls

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))


def _load(name, spec):
    from importlib.util import module_from_spec

    sys.modules[name] = module_from_spec(spec)
    if spec.loader:
        spec.loader.exec_module(sys.modules[name])


def _start():
    from importlib.machinery import ModuleSpec, PathFinder

    position = sys.path.index(_HERE)
    del sys.path[position]
    # Run the environment's own sitecustomize, which this file hides.
    hidden = PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        from importlib.util import module_from_spec

        hidden.loader.exec_module(module_from_spec(hidden))
    # An empty parent: the rest of npumigrate needs a newer Python than the runtime has.
    _load("npumigrate", ModuleSpec("npumigrate", None, is_package=True))
    _load("npumigrate.simulator", PathFinder.find_spec("npumigrate.simulator", [_PACKAGE]))
    from npumigrate.simulator import launcher

    launcher.start(position)


if tuple(sys.version_info) >= (3, 7):
    try:
        _start()
    except BaseException:
        # Python would carry on, and run the script unobserved and outside its sandbox.
        import traceback

        traceback.print_exc()
        os._exit(70)
