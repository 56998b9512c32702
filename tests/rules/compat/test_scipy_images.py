"""The stand-ins for SciPy's image functions. EXPECTED is what the unmigrated program prints with SciPy 1.2.3."""

import pytest
from migrating import migrate_project
from running import packages_env, run_script

FILES = {
    "images.py": """
        from scipy.misc import imread, imresize as resize, imsave, toimage
        import numpy as np


        def turn(image):
            from scipy.misc import imrotate

            return imrotate(image, 90)
    """,
    "main.py": """
        import tensorflow as tf
        import scipy.misc
        import scipy.ndimage
        from images import imread, imsave, np, resize, toimage, turn

        grey = np.array([[-1.0, 0.0], [0.5, 3.0]])
        imsave("colour.png", np.dstack([grey, grey.T, -grey]))
        print(imread("colour.png").tolist(), scipy.ndimage.imread(fname="colour.png", mode="L").shape)
        print(imread("colour.png", flatten=True).round().tolist(), turn(grey).tolist())
        print(resize(grey, (1, 3)).tolist(), resize(grey, 150, "nearest").tolist(), resize(grey, 0.5, mode="F"))
        print(scipy.misc.bytescale(grey, 0, 1).tolist(), scipy.misc.fromimage(toimage(grey, cmin=0, cmax=2)).tolist())
    """,
}
EXPECTED = """\
[[[85, 85, 170], [128, 149, 128]], [[149, 128, 106], [255, 255, 0]]] (2, 2)
[[95.0, 140.0], [132.0, 226.0]] [[64, 255], [0, 96]]
[[48, 104, 160]] [[0, 64, 64], [96, 255, 255], [96, 255, 255]] [[0.625]]
[[0, 0], [128, 255]] [[0, 0], [64, 255]]
"""


@pytest.mark.tensorflow
def test_the_arrays_are_those_of_the_old_scipy(tmp_path):
    results = migrate_project(tmp_path, FILES)
    assert [note for result in results.values() for note in result.findings if note.fix != "applied"] == []
    assert run_script(tmp_path / "main.py", env=packages_env(), cold=True).stdout == EXPECTED
