"""Which folders are picked. "?" stands for a finding that asks for the folder, and None for no folder."""

import textwrap

import pytest
from migrating import write_project

from npumigrate.frameworks.names import new_project
from npumigrate.staging.paths.choice import choose, choose_checkpoint
from npumigrate.staging.paths.walker import walk_script

HEADER = """
import argparse, glob, os, sys, time
from pathlib import Path
import numpy as np, pandas as pd, tensorflow as tf
parser = argparse.ArgumentParser()
sess, saver = tf.Session(), tf.train.Saver()
"""


def picked(folder, code, **modules):
    files = {f"{name}.py": text for name, text in modules.items()}
    write_project(folder, {"main.py": HEADER + textwrap.dedent(code), **files})
    choices = choose(walk_script(new_project().load(folder.resolve() / "main.py")), trains=True)
    return [
        found.picked.folder.usual if found.picked else "?" if found.unclear or found.untraced_option else None
        for found in choices
    ]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('np.load("%s/%s.npy" % ("corpus", time.time()))', "corpus"),
        ('np.load("{0}/{name}.npy".format("a/b", name="x"))', "a/b"),
        ('root = "speech"\nopen(f"{root}/train/x.txt"); open(f"{root}/test/x.txt")', "speech"),
        ('(Path(__file__).parent / "texts" / "a.txt").read_text()', "texts"),
        ('for p in Path("wavs").rglob("*.wav"): open(p)', "wavs"),
        ('glob.glob("images/*/*.png")', "images"),
        ('os.walk(os.path.expanduser("~/faces"))', "~/faces"),
        ('DATA_DIR = "pets"\nos.listdir(DATA_DIR + "/train/cats")', "pets"),
        ('tf.data.TFRecordDataset(["r/%d.rec" % n for n in range(3)])', "r"),
        ('pd.read_csv("train.csv")', "."),
        ('tf.keras.preprocessing.image.ImageDataGenerator().flow_from_directory("flowers")', "flowers"),
        ("tf.keras.datasets.mnist.load_data()", "~/.keras/datasets"),
        ('np.load(os.getenv("DATA", "sets") + "/x.npy")', "sets"),
        ('open("config.json"); open("vocab/words.txt"); np.load("glove/300.npy"); open("news/a.txt")', "news"),
        ('tf.flags.DEFINE_string("train_file", "d/t.txt", "")\nopen(tf.flags.FLAGS.train_file)', "d"),
        ('parser.add_argument("--src", dest="where")\nopen((parser.parse_args().where or "t") + "/x.txt")', "t"),
        ('c = {"paths": {"train": "db/x.h5"}}\nopen(c["paths"]["train"])', "db"),
        ('def read(mode):\n  return open("a/x" if mode == "train" else "b/x")\nread("train")', "a"),
        ('open("scores/all.csv", "a"); open("scores/all.csv")', None),
        ('def never_called():\n  np.load("data/x.npy")', None),
        ('tf.estimator.Estimator(None).train(lambda: tf.data.TextLineDataset("lines/a.txt"))', "lines"),
        ('os.chdir("work")\nnp.load("data/x.npy")', "work/data"),
        ('start = os.getcwd()\nos.chdir("work")\nos.chdir(start)\nnp.load("data/x.npy")', "?"),
        ('import json\nnp.load(json.load(open("config.json"))["data"])', "?"),
        ('np.load(sys.argv[1]); open("data/labels.txt")', "?"),
        ('os.listdir("train"); os.listdir("test")', "?"),
        ('open("list.txt"); tf.data.TFRecordDataset(input())', "?"),
        ('import other\nother.load_images("pictures")', "?"),
        ('parser.add_argument("--data_dir")\nunknown(parser.parse_args())', "?"),
        ('open("work/train.txt"); saver.save(sess, "work/model")', "work"),
        ('saver.restore(sess, "ckpt/model"); open("samples/cat.jpg")', None),
        ('open("/proc/meminfo")', None),
        ('tf.keras.utils.get_file("vgg_weights.h5", origin)', None),
    ],
)
def test_data(tmp_path, code, expected):
    assert picked(tmp_path, code)[0] == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('saver.save(sess, os.path.join("runs", str(int(time.time())), "ckpt", "model"))', "runs"),
        ('saver.save(sess, "run_%d/model" % time.time())', "run_*"),
        ('saver.save(sess=sess, save_path="/tmp/model.ckpt")', "/tmp/model.ckpt*"),
        ('tf.summary.FileWriter("logs"); saver.save(sess, "ckpt/m")', "ckpt"),
        ('tf.summary.FileWriter("out"); saver.save(sess, "out/best/m")', "out"),
        ('tf.estimator.DNNClassifier([1], [], config=tf.estimator.RunConfig(model_dir="est"))', "est"),
        ('tf.train.Supervisor(logdir="sv")', "sv"),
        ('tf.train.MonitoredTrainingSession(checkpoint_dir="mts" if rank() == 0 else None)', "mts"),
        ('tf.contrib.slim.learning.train(None, "slim")', "slim"),
        ('tf.keras.callbacks.ModelCheckpoint("w-{epoch:02d}.h5")', "."),
        ('tf.keras.callbacks.ModelCheckpoint("/tmp/w-{epoch:02d}.h5")', "/tmp/w-*.h5"),
        ('tf.keras.Sequential().save("saved/net.h5")', "saved"),
        ('np.save("results/weights.npy", 1)', None),
        ('DATA_DIR = "data"\nsaver.save(sess, DATA_DIR + "/runs/m")', "data/runs"),
        (
            'parser.add_argument("-n", default="a")\nsaver.save(sess, f"{parser.parse_args().n}_{time.time()}/m")',
            "a_*",
        ),
        ("saver.save(sess, sys.argv[2])", "?"),
        ('tf.estimator.Estimator(None, ".")', "."),
        ('tf.estimator.Estimator(None, os.path.expanduser("~"))', "?"),
        ('saver.save(sess, "./%s/model" % time.time())', "?"),
        ("tf.estimator.Estimator(None, model_dir=None)", None),
    ],
)
def test_output(tmp_path, code, expected):
    assert picked(tmp_path, code)[1] == expected


def test_follows_classes_modules_and_factories(tmp_path):
    code = """
        import models
        from settings import *
        def main(_):
            models.KINDS[Hyper.kind](Hyper.data, out=OUT).fit()
        tf.app.run()
    """
    models = """
        import os, tensorflow as tf
        class Base(object):
            def __init__(self, source, out="unused"):
                self.source, self.out = source, out
            @property
            def prefix(self):
                return os.path.join(self.out, "net")
        class Net(Base):
            def __init__(self, source, **rest):
                super(Net, self).__init__(source + "/v2", **rest)
            def fit(self):
                open(self.source + "/a.txt")
                tf.train.Saver().save(None, self.prefix)
        KINDS = {"net": Net, "other": Base}
    """
    settings = 'OUT = "trained"\nclass Hyper:\n    kind, data = "net", "voice"\n    data += "s"'
    assert picked(tmp_path, code, models=models, settings=settings) == ["voices/v2", "trained"]


def test_one_option_for_both_does_not_upload_the_data(tmp_path):
    code = """
        parser.add_argument("--root", default="work")
        root = parser.parse_args().root
        np.load(root + "/data/x.npy")
        saver.save(sess, root + "/ckpt/model")
    """
    assert picked(tmp_path, code) == ["work/data", "work/ckpt"]
    stamped = code.replace('"/ckpt/model"', '"/logs-%d/model" % time.time()')
    assert picked(tmp_path, stamped) == ["work/data", "work/logs-*"]


@pytest.mark.parametrize(
    "code",
    [
        "def f(p):\n  return f(p + 'x')\nf('a')",
        "p = 'a'\n" + "p = p + p\n" * 200,
        "p = " + " + ".join(["'a'"] * 400),
        "def f0(p): pass\n"
        + "".join(f"def f{n + 1}(p): f{n}(p + 'a'); f{n}(p + 'b')\n" for n in range(300))
        + "f300('')",
        "f0 = lambda: 0\n" + "".join(f"f{n + 1} = lambda: tf.cond(f{n})\n" for n in range(300)) + "f300()",
        "class A: pass\n" + "class A(A): pass\n" * 300 + "A().x",
        "a = []\na.append(a)\nprint(a, '%(x)s %' % a, '{'.format(), '{9}{x.y}'.format())",
    ],
    ids=["recursion", "doubling", "long-sum", "call-tree", "callbacks", "deep-classes", "nonsense"],
)
def test_ends_on_awkward_programs(tmp_path, code):
    assert picked(tmp_path, code + "\nnp.load('data/x.npy')")[0] == "data"


def test_an_option_that_names_a_run_does_not_replace_the_output_folder(tmp_path):
    code = """
        parser.add_argument("--load_path", default="")
        run = parser.parse_args().load_path
        folder = run if run.startswith("logs") else os.path.join("logs", "faces", run or str(time.time()))
        saver.save(sess, os.path.join(folder, "model"))
    """
    write_project(tmp_path, {"main.py": HEADER + textwrap.dedent(code)})
    folder = choose(walk_script(new_project().load(tmp_path.resolve() / "main.py")), trains=True)[1].picked.folder
    assert (folder.usual, folder.option) == ("logs/faces", None)


def test_models_side_by_side_are_fetched_together(tmp_path):
    code = "".join(f'saver.restore(sess, tf.train.latest_checkpoint("logdir/{name}"))\n' for name in ("text", "audio"))
    write_project(tmp_path, {"main.py": HEADER + code})
    assert choose_checkpoint(walk_script(new_project().load(tmp_path.resolve() / "main.py"))).folder.usual == "logdir"


@pytest.mark.parametrize(
    ("test", "holds"),
    [
        ('os.name == "nt"', False),
        ('os.name != "posix"', False),
        ('os.name in ("nt", "ce")', False),
        ('sys.platform.startswith("win")', False),
        ('sys.platform.startswith(("linux", "darwin"))', True),
        ('sys.platform[:3] == "win"', False),
        ('"win" not in sys.platform', True),
        ('platform.system() == "Linux"', True),
        ('platform.system().lower() == "windows"', False),
        ('"Windows" in platform.system()', False),
    ],
)
def test_the_linux_branch_gives_the_folders(tmp_path, test, holds):
    code = f"""
        import platform
        if {test}:
            root = "yes"
        else:
            root = "no"
        np.load(root + "/data/x.npy")
        saver.save(sess, root + "/model/w")
    """
    root = "yes" if holds else "no"
    assert picked(tmp_path, code) == [f"{root}/data", f"{root}/model"]
