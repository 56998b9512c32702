"""What the tests' scripts do in place of training. Valid on Python 2.7 and 3."""

import os
import time


def write(path, text="x"):
    if not os.path.isdir(os.path.dirname(path) or "."):
        os.makedirs(os.path.dirname(path))
    with open(path, "w") as file:
        file.write(text)


def read(path):
    with open(path) as file:
        return file.read()


def save(prefix, step=1):
    """Write a checkpoint in TensorFlow's order: under temporary names, the data first, the `checkpoint` file last."""
    for suffix in (".data-00000-of-00001", ".index"):
        write(prefix + suffix + ".tempstate1", (str(step) + " ") * 20)
        os.rename(prefix + suffix + ".tempstate1", prefix + suffix)
    state = os.path.join(os.path.dirname(prefix), "checkpoint")
    path = os.path.abspath(prefix)
    write(state + ".tmp1", 'model_checkpoint_path: "' + path + '"\nall_model_checkpoint_paths: "' + path + '"\n')
    os.rename(state + ".tmp1", state)


def restore(folder):
    """Return the step of the latest checkpoint, which must be whole."""
    prefix = os.path.join(folder, read(folder + "/checkpoint").split('"')[1])
    steps = read(prefix + ".index").split() + read(prefix + ".data-00000-of-00001").split()
    assert steps == steps[:1] * 40, steps
    return int(steps[0])


def wait_for(key):
    deadline = time.time() + 60
    while not os.path.exists(os.path.join(os.environ["FAKE_OBS"], key)):
        assert time.time() < deadline, key
        time.sleep(0.01)
