"""Installs every row of the table of well-known packages in one go, and imports each. It takes minutes.

python tests/benchmarks/known_packages.py tf1|tf2 [NAME...]
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace

from npumigrate.execution.runtime import RuntimeRequest, get_runtime
from npumigrate.execution.runtime.cache import cache_folder
from npumigrate.execution.runtime.inspection import inspect_interpreter
from npumigrate.execution.runtime.known_packages import known_packages, with_needs
from npumigrate.execution.runtime.layers import Layers

IMPORT_EACH = """
import importlib, sys
failed = 0
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except Exception as error:
        failed += 1
        print("FAILED", name, repr(error))
print(len(sys.argv) - 1 - failed, "modules imported,", failed, "failed")
sys.exit(bool(failed))
"""
# Some packages load little until one of their modules is imported.
SUBMODULES = {
    "imbalanced-learn": ["imblearn.over_sampling"],
    "imgaug": ["imgaug.augmenters"],
    "matplotlib": ["matplotlib.pyplot", "mpl_toolkits.mplot3d"],
    "moviepy": ["moviepy.editor"],
    "pillow": ["PIL.Image"],
    "scikit-image": ["skimage.io", "skimage.transform"],
    "scikit-learn": ["sklearn.ensemble", "sklearn.manifold", "sklearn.model_selection"],
    "scipy": ["scipy.io", "scipy.misc", "scipy.signal", "scipy.stats"],
    "shapely": ["shapely.geometry"],
    "statsmodels": ["statsmodels.api"],
}
NEVER_REPLACED = {"tensorflow", "tensorflow-cpu", "numpy", "protobuf", "h5py"}


def main(kind, *names):
    runtime = get_runtime(RuntimeRequest(kind=kind))
    base = inspect_interpreter(runtime.python, managed=True)
    rows = with_needs(known_packages()[name] for name in names or known_packages())
    rows = [row for row in rows if kind in row.versions and row.name not in base.installed]
    os.environ.setdefault("PIP_CACHE_DIR", str(cache_folder() / "pip"))
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(NPUMIGRATE_CACHE_DIR=folder, MPLBACKEND="Agg")
        stack = Layers(runtime, base).install({row.name: row.versions[kind] for row in rows})
        assert NEVER_REPLACED.isdisjoint(stack.installed)
        print(len(rows), "packages installed", flush=True)
        modules = [module for row in rows for module in (*row.imports, *SUBMODULES.get(row.name, ()))]
        environment = replace(runtime, added_packages=stack.folders).environment()
        return subprocess.run([runtime.python, "-c", IMPORT_EACH, *modules], env=environment, cwd=folder).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
