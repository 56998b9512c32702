"""Copies a training job's data from OBS, and its results back however the job ends.

A script calls `stage` with one step for each folder:

    stage(__file__, download("data", "obs://bucket/data"), resume_and_upload("checkpoint", "--train_url"))

A URL can also be the name of the option in which a ModelArts job gets it. Such a step does nothing if the option is
not given. A result is any file that the job creates or changes, in its output folders or under its code folder.
"""

import atexit
import codecs
import collections
import fnmatch
import gc
import io
import json
import logging
import os
import re
import shutil
import signal
import stat
import sys
import tempfile
import threading
import time
import zlib

# Steps


def stage(script, *steps):
    """Run the steps in order. `script` is the script's path, or None in a notebook."""
    job = Job(script)
    for step in steps:
        step(job)
    if "--data_url" in job.options or "--train_url" in job.options:
        job.enter_code_folder()
    for resume in job.resumes:  # after the downloads, so that it knows where the data is
        resume()
    if is_first_rank():
        for start in job.starters:
            start()


def download(folder, url, own=False):
    """Copy a URL into a folder. `own` says that the script reads the URL's option itself."""

    def step(job):
        local, remote = job.route(folder, url, own)
        if remote and local:
            job.inputs.append(local)
            once_per_host((local, remote), lambda: fetch_input(remote, local))
        elif remote:
            say(remote + " is not downloaded, because the script was given no folder for it.")

    return step


def upload(folder, url, own=False):
    """Send what the job writes in a folder to a URL. The first URL also gets all the other results."""

    def step(job):
        local, remote = job.route(folder, url, own)
        if remote:
            uploader_of(job).add_output(local, remote)

    return step


def also_upload(folder):
    """Look for results in a folder outside the code folder too."""

    def step(job):
        if job.uploader and folder:
            job.uploader.add_folder(folder)

    return step


def resume_and_upload(folder, url, own=False):
    """Like `upload`, but first bring back the results of earlier jobs."""

    def step(job):
        local, remote = job.route(folder, url, own)
        if remote:
            uploader_of(job).add_output(local, remote)
            job.resumes.append(lambda: once_per_host((local, remote, "resume"), lambda: fetch_results(job, remote)))

    return step


def sync_every(seconds):
    """Upload during training too, so that a job that is killed keeps its last whole checkpoint."""

    def step(job):
        if job.uploader:
            thread = threading.Thread(target=keep_syncing, args=(job.uploader, seconds))
            thread.daemon = True
            job.starters.append(thread.start)

    return step


def upload_after_each_cell():
    """A notebook's kernel stays alive, so upload after each cell, even one that fails."""

    def step(job):
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if job.uploader and shell:
            shell.events.register("post_run_cell", lambda *result: job.uploader.send_changes())

    return step


def code_folder(root, start_in="."):
    """Name the project's top folder, and the one that the script expects to start in, relative to the script."""

    def step(job):
        job.root = os.path.normpath(os.path.join(job.script_folder, root))
        job.start_folder = os.path.normpath(os.path.join(job.script_folder, start_in))

    return step


def supply_option(name, value):
    """In a job, give a value to an option that the script requires, unless the command line has it."""

    def step(job):
        if job.has_entered and name not in job.options:
            sys.argv.extend([name, value])

    return step


def hide_options(*names):
    """Take the options that ModelArts adds off the command line, since the script would refuse them."""

    def step(job):
        sys.argv[1:] = without_options(sys.argv[1:], names)

    return step


def hide_unknown_options(*names):
    """Like `hide_options`, for a script that computes its options' names: argparse keeps those that it defines."""
    import argparse

    parse = argparse.ArgumentParser.parse_known_args

    def parse_known_args(parser, args=None, namespace=None):
        if args is None:
            unknown = [name for name in names if name not in parser._option_string_actions]
            args = without_options(sys.argv[1:], unknown)
        return parse(parser, args, namespace)

    def step(job):
        argparse.ArgumentParser.parse_known_args = parse_known_args

    return step


# The command line


def option(name, default):
    """The value of one of the script's options, before the script has parsed them."""
    return given_options().get(name, default)


def given_options():
    """Read both `--name=value` and `--name value`."""
    options = {}
    for word, following in zip(sys.argv[1:], sys.argv[2:] + [None]):
        if word.startswith("-"):
            name, equals, value = word.partition("=")
            options[name] = value if equals else following
    return options


def without_options(words, names):
    kept = []
    is_value = False
    for word in words:
        if word.partition("=")[0] not in names and not (is_value and not word.startswith("--")):
            kept.append(word)
        is_value = word in names
    return kept


class Job(object):
    """What the steps share."""

    def __init__(self, script):
        self.script_folder = os.path.dirname(os.path.abspath(script)) if script else os.getcwd()
        self.root = self.start_folder = self.script_folder
        self.first_folder = os.getcwd()
        self.options = given_options()
        self.has_entered = False
        self.inputs = []
        self.uploader = None
        self.resumes = []
        self.starters = []

    def route(self, folder, url, own):
        """Return a step's folder as an absolute path, and its URL, which is None if the step has nothing to do."""
        name = url
        if name.startswith("--"):
            url = self.options.get(name)
        if url and not is_obs(url):
            if own and "MA_JOB_DIR" not in os.environ:
                del self.options[name]  # an ordinary run on the user's machine
                return None, None
            url = os.path.normpath(os.path.join(self.first_folder, url))
            folder = url if own else folder
        if not url:
            return None, None
        self.enter_code_folder()
        if own:
            sys.argv[1:] = without_options(sys.argv[1:], [name]) + [name + "=" + folder]
        if not folder:
            return None, url
        return self.absolute(folder), url

    def absolute(self, path):
        """A path from the command line may be relative to the folder that the job started in."""
        if path in self.options.values() and exists_only_in(self.first_folder, path):
            path = os.path.join(self.first_folder, path)
        return os.path.abspath(path)

    def enter_code_folder(self):
        """ModelArts starts a job above its code folder, where the script's relative paths would lead nowhere."""
        if self.has_entered:
            return
        self.has_entered = True
        here, root = os.path.realpath("."), os.path.realpath(self.root)
        if here == root or not is_inside(root, here):
            return
        main = sys.modules["__main__"]
        if hasattr(main, "__file__"):
            main.__file__ = os.path.abspath(main.__file__)
        sys.path[:] = [os.path.abspath(path) for path in sys.path]
        os.chdir(self.start_folder)
        for index, word in enumerate(sys.argv):
            path = word.partition("=")[2] if word.startswith("-") else word
            if exists_only_in(self.first_folder, path):
                sys.argv[index] = word[: -len(path)] + os.path.join(self.first_folder, path)


def exists_only_in(folder, path):
    """Whether a relative path leads somewhere from a folder, and not from the working folder."""
    first = path.split("/")[0] if "/" in path else None
    return bool(first) and os.path.exists(os.path.join(folder, first)) and not os.path.exists(first)


def is_inside(path, folder):
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def say(message):
    sys.stderr.write("OBS staging: " + message + "\n")
    sys.stderr.flush()


# Storage: an OBS URL, or a local folder that the platform copies by itself


def is_obs(url):
    return url.startswith(("obs://", "s3://"))


def obs_files():
    """Import MoXing, which exists only on ModelArts. Its log handler would turn the script's basicConfig off."""
    handlers = logging.root.handlers[:]
    import moxing

    logging.root.handlers[:] = handlers
    return moxing.file


def join_url(url, name):
    return url.rstrip("/") + "/" + name


def exists(url):
    return obs_files().exists(url) if is_obs(url) else os.path.exists(url)


def holds_files(url):
    if is_obs(url):
        return obs_files().is_directory(url) and bool(obs_files().list_directory(url))
    return os.path.isdir(url) and bool(os.listdir(url))


def make_folder(folder):
    try:
        os.makedirs(folder)
    except OSError:
        if not os.path.isdir(folder):
            raise


def copy_file(source, target):
    if not is_obs(target):
        make_folder(os.path.dirname(target))
    if is_obs(source) or is_obs(target):
        obs_files().copy(source, target)
    elif os.path.realpath(source) != os.path.realpath(target):
        shutil.copyfile(source, target)


def copy_folder(url, folder):
    if is_obs(url):
        obs_files().copy_parallel(url, folder)
        return
    for parent, _, names in os.walk(url, followlinks=True):
        for name in names:
            path = os.path.join(parent, name)
            if os.path.isfile(path):
                copy_file(path, os.path.join(folder, os.path.relpath(path, url)))


# Ranks


def is_first_rank():
    """Whether this process uploads. A job numbers its processes with RANK_ID, or names its chief with CM_*."""
    get = os.environ.get
    if get("CM_CHIEF_IP") and not get("RANK_ID"):
        device = get("ASCEND_DEVICE_ID") or get("DEVICE_ID", "0")
        return get("CM_WORKER_IP") == get("CM_CHIEF_IP") and device == get("CM_CHIEF_DEVICE", "0")
    return get("RANK_SIZE") == "1" or get("RANK_ID", "0").split("-")[-1] == "0"


def once_per_host(key, action):
    """Let the first process on a host do an action, while the others wait for it.

    A process that has the files holds a lock until it ends, so an earlier job leaves nothing that could mislead.
    """
    if os.name != "posix":
        action()
        return
    import fcntl

    digest = zlib.crc32(repr((key, os.environ.get("JOB_ID"))).encode("utf-8")) & 0xFFFFFFFF
    path = os.path.join(tempfile.gettempdir(), "obs-staging-%d-%x.lock" % (os.getuid(), digest))
    lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    turn, has_files = 0, 1  # the two bytes that are locked
    fcntl.lockf(lock, fcntl.LOCK_EX, 1, turn)
    try:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, has_files)
        except (IOError, OSError):
            pass  # a running process has done it
        else:
            fcntl.lockf(lock, fcntl.LOCK_UN, 1, has_files)
            action()
        fcntl.lockf(lock, fcntl.LOCK_SH, 1, has_files)
    finally:
        fcntl.lockf(lock, fcntl.LOCK_UN, 1, turn)


# Downloading


def fetch_input(url, folder):
    if holds_files(url):
        if os.path.realpath(url) != os.path.realpath(folder):
            copy_folder(url, folder)
        return
    is_file = exists(url) and not obs_files().is_directory(url) if is_obs(url) else os.path.isfile(url)
    if not is_file:
        sys.exit("There is no data at " + url)
    if url != folder:
        copy_file(url, os.path.join(folder, os.path.basename(url)))


def fetch_results(job, url):
    """Put each result of earlier jobs back where it was written."""
    output = job.uploader.output_for(url)
    if not holds_files(url) or os.path.realpath(url) == os.path.realpath(output.folder):
        return
    make_folder(output.folder)
    scratch = tempfile.mkdtemp(prefix=".obs-staging-", dir=output.folder)
    try:
        copy_folder(url, scratch)
        others = read_list_of_others(os.path.join(scratch, LIST_OF_OTHERS))
        for parent, _, names in os.walk(scratch):
            for name in names:
                fetched = os.path.join(parent, name)
                path = local_path(job.uploader, output, os.path.relpath(fetched, scratch), others)
                if name != LIST_OF_OTHERS and may_restore(path, job.inputs):
                    make_folder(os.path.dirname(path))
                    shutil.move(fetched, path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def local_path(uploader, output, name, others):
    """Undo the naming of `Uploader.targets`."""
    name = name.replace(os.sep, "/")
    if name.split("/")[0] not in others:
        return os.path.join(output.folder, name)
    if name.startswith("other/"):
        name = name[len("other/") :]
    for place in uploader.places():
        if place.prefix and name.startswith(place.prefix):
            return os.path.join(place.folder, name[len(place.prefix) :])
    return os.path.join(uploader.work_folder, name)


def may_restore(path, inputs):
    """Only saved weights may replace a file or go among the data, and code never comes back."""
    name = os.path.basename(path)
    is_among_data = any(is_inside(path, folder) for folder in inputs)
    if is_code(name) or os.path.isdir(path):
        return False
    if is_checkpoint(name):
        return True
    if is_weights(name):
        return not (is_among_data and os.path.lexists(path))
    return not (is_among_data or os.path.lexists(path))


# Kinds of files


def is_code(name):
    return name.endswith((".py", ".pyc", ".pyo", ".pyx", ".ipynb", ".sh", ".so"))


def is_checkpoint(name):
    return name == "checkpoint" or bool(re.search(r"\.(index|meta|ckpt(-\d+)?|data-\d+-of-\d+)$", name))


def is_weights(name):
    return name.endswith((".h5", ".hdf5", ".model", ".npy", ".npz", ".pb", ".pickle", ".pkl", ".weights"))


def is_cache(name):
    """What Python, Ascend's compiler and this module leave behind."""
    return name in (".git", ".ipynb_checkpoints", "__pycache__", "check_result.tf.json", "fusion_result.json") or (
        name.startswith(("kernel_meta", ".obs-staging-"))
    )


def is_too_wide(folder):
    """Whether a folder is a home folder, holds one, or is shared by all programs."""
    real = os.path.realpath(folder)
    shared = (os.path.expanduser("~"), tempfile.gettempdir(), "/tmp")
    return any(is_inside(os.path.realpath(other), real) for other in shared)


# Finding the results

# `pattern` picks names in the folder, or is None for all. Files go to `url`, with `prefix` before their names.
Place = collections.namedtuple("Place", "folder pattern url prefix")
Result = collections.namedtuple("Result", "path target stamp")
# This file at a URL lists the names there that did not come from the checkpoint folder.
LIST_OF_OTHERS = ".other-results.json"


def stamp_of(path):
    """What changes when a file does. None for anything but a file, such as a dangling link."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_mtime, status.st_size, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def files_in(place, skipped):
    """Yield the path, name and stamp of each file in a place, except in caches and in `skipped` folders."""
    top = os.path.realpath(place.folder)
    followed = set()
    pending = [(top, "")]
    while pending:
        folder, prefix = pending.pop()
        try:
            names = os.listdir(folder)
        except OSError:
            continue
        if prefix and ("pyvenv.cfg" in names or "conda-meta" in names):
            continue
        if place.pattern and not prefix:
            names = [name for name in names if name == "checkpoint" or fnmatch.fnmatch(name, place.pattern)]
        for name in names:
            path = os.path.join(folder, name)
            if is_cache(name) or path in skipped:
                continue
            stamp = stamp_of(path)
            if stamp:
                yield path, prefix + name, stamp
            elif not os.path.islink(path):
                pending.append((path, prefix + name + "/"))
            else:
                real = os.path.realpath(path)
                is_covered = any(is_inside(real, other) or is_inside(other, real) for other in followed | {top})
                if not (is_covered or real in skipped or is_too_wide(real)):
                    followed.add(real)
                    pending.append((real, prefix + name + "/"))


def read_list_of_others(path):
    if not os.path.isfile(path):
        return set()
    with open(path) as file:
        names = json.load(file)
    return {name if isinstance(name, str) else name.encode("utf-8") for name in names}


def uploader_of(job):
    if job.uploader is None:
        job.uploader = Uploader(job.root)
        job.starters.append(job.uploader.remember_files)
        job.starters.append(lambda: run_at_end(job.uploader.finish))
    return job.uploader


class Uploader(object):
    """Knows which files were there before the job, and sends the others."""

    def __init__(self, root):
        self.root = root
        self.work_folder = os.getcwd()
        self.outputs = []
        self.folders = []
        self.before = {}  # the stamp of each path when the job started
        self.sent = {}  # the path and stamp that each target was last given
        self.others = set()  # what LIST_OF_OTHERS is known to hold
        self.left_out = set()
        self.lock = threading.Lock()

    def add_output(self, folder, url):
        folder = folder or self.work_folder
        parent, name = os.path.split(folder)
        self.outputs.append(Place(parent, name, url, "") if "*" in name else Place(folder, None, url, ""))
        if is_obs(url):
            obs_files()  # a missing MoXing should stop the job now, and its exit handlers should run after ours

    def add_folder(self, folder):
        """Below the URL a relative folder keeps its path, and an absolute one its name."""
        names = [name for name in os.path.normpath(folder).split(os.sep) if name not in ("", ".", "..")]
        prefix = "/".join(names[-1:] if os.path.isabs(folder) else names) + "/"
        if any(place.prefix == prefix for place in self.folders):
            prefix = "/".join(names) + "/"
        if names and not is_inside(os.path.abspath(folder), self.work_folder):
            self.folders.append(Place(os.path.abspath(folder), None, self.outputs[0].url, prefix))

    def output_for(self, url):
        return next(output for output in self.outputs if output.url == url)

    def places(self):
        """All that is searched. A file belongs to the first place that has it."""
        url = self.outputs[0].url
        places = self.outputs + self.folders + [Place(self.work_folder, None, url, "")]
        if not is_inside(self.root, self.work_folder):
            places.append(Place(self.root, None, url, os.path.basename(self.root) + "/"))
        return places

    def files(self):
        """Yield each file once, with its place, path, name and stamp."""
        places = []
        for place in self.places():
            if not place.pattern and is_too_wide(place.folder):
                self.left_out.add(place.folder + " (a home or system folder is not searched)")
            else:
                places.append(place)
        skipped = {os.path.realpath(place.folder) for place in places if not place.pattern}
        skipped.update(os.path.realpath(place.url) for place in self.outputs if not is_obs(place.url))
        seen = set()
        for place in places:
            for path, name, stamp in files_in(place, skipped):
                if path not in seen:
                    seen.add(path)
                    yield place, path, name, stamp

    def remember_files(self):
        self.before = {path: stamp for _, path, _, stamp in self.files()}

    def targets(self):
        """Return the results, and the top-level names of those that are not from an output folder.

        Those keep their relative paths below the first URL. If the checkpoint folder has that name, they go to other/.
        """
        found = list(self.files())
        main = self.outputs[0]
        own = {name.split("/")[0] for place, _, name, _ in found if place.url == main.url and place in self.outputs}
        results, others = [], set()
        for place, path, name, stamp in found:
            if self.before.get(path) == stamp:
                continue
            if is_code(name):
                self.left_out.add(path + " (code)")
                continue
            self.before.pop(path, None)
            name = place.prefix + name
            if place not in self.outputs:
                if name.split("/")[0] in own or name.startswith("other/"):
                    name = "other/" + name
                others.add(name.split("/")[0])
            results.append(Result(path, join_url(place.url, name), stamp))
        return results, others

    def changes(self):
        """Return the results that their URL does not have yet."""
        results, others = self.targets()
        if not others <= self.others:
            try:
                self.others = with_retries(lambda: extend_list_of_others(self.outputs[0].url, others))
            except Exception as error:
                say("could not write %s: %r" % (LIST_OF_OTHERS, error))
        return [result for result in results if self.sent.get(result.target) != (result.path, result.stamp)]

    def send(self, results, copy):
        """Upload files, the `checkpoint` files last, and return the errors. `copy` uploads any other result."""
        states = [result for result in results if os.path.basename(result.path) == "checkpoint"]
        files = [result for result in results if os.path.basename(result.path) != "checkpoint"]
        errors = self.send_each(files, copy)
        failed = {os.path.splitext(result.target)[0] for result, _ in errors}
        return errors + self.send_each(states, lambda state: send_checkpoint_state(state, failed))

    def send_each(self, results, copy):
        """Use a few threads, since every request to OBS waits for an answer."""
        pending, errors = list(results), []

        def work():
            while True:
                try:
                    result = pending.pop()
                except IndexError:
                    return
                try:
                    # Once many files have failed, the fault is not a passing one.
                    if with_retries(lambda: copy(result), 3 if len(errors) < 8 else 1):  # noqa: B023
                        self.sent[result.target] = (result.path, result.stamp)
                except Exception as error:
                    errors.append((result, error))

        threads = [threading.Thread(target=work) for _ in range(min(len(pending) // 4, 8))]
        for thread in threads:
            thread.start()
        work()
        for thread in threads:
            thread.join()
        return errors

    def send_changes(self):
        """Return whether all went well."""
        with self.lock:
            errors = self.send(self.changes(), send_file)
        for result, error in errors[:10]:
            say("the upload of %s to %s failed: %r" % (result.path, result.target, error))
        if len(errors) > 10:
            say("%d more uploads failed." % (len(errors) - 10))
        return not errors

    def finish(self):
        is_complete = self.send_changes()
        urls = ", ".join(sorted({output.url for output in self.outputs}))
        left_out = sorted(self.left_out)
        if left_out:
            more = " and %d more" % (len(left_out) - 10) if len(left_out) > 10 else ""
            say("not uploaded: " + ", ".join(left_out[:10]) + more)
        if self.sent:
            say("uploaded %d file(s) to %s" % (len(self.sent), urls))
        else:
            searched = ", ".join(sorted({place.folder for place in self.places()}))
            say("WARNING: NOTHING WAS UPLOADED to %s. Results were looked for in %s." % (urls, searched))
        return is_complete


# Uploading


def with_retries(action, attempts=3):
    for attempt in range(1, attempts):
        try:
            return action()
        except Exception:
            time.sleep(0.5 * attempt)
    return action()


def send_file(result):
    """Return False for a file that has gone in the meantime, as old checkpoints do."""
    if not os.path.exists(result.path):
        return False
    copy_file(result.path, result.target)
    return True


def send_bytes(content, target):
    handle, path = tempfile.mkstemp(prefix=".obs-staging-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
        copy_file(path, target)
    finally:
        os.remove(path)


def extend_list_of_others(url, names):
    """Add to the list that earlier jobs have left at a URL, and return all its names."""
    target = join_url(url, LIST_OF_OTHERS)
    scratch = tempfile.mkdtemp(prefix=".obs-staging-")
    try:
        if exists(target):
            copy_file(target, os.path.join(scratch, LIST_OF_OTHERS))
        names = names | read_list_of_others(os.path.join(scratch, LIST_OF_OTHERS))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    send_bytes(json.dumps(sorted(names)).encode("ascii"), target)
    return names


def send_checkpoint_state(state, failed):
    """Upload TensorFlow's `checkpoint` file, naming only the checkpoints that have arrived.

    Its paths become relative, so that it works in any folder. Return False if the newest checkpoint is missing.
    """
    folder, url = os.path.dirname(state.path), state.target.rpartition("/")[0]
    with open(state.path, "rb") as file:
        lines = file.readlines()
    kept = []
    is_shortened = False
    for line in lines:
        match = re.match(b'(model_checkpoint_path|all_model_checkpoint_paths): "(.*/)?(.*)"', line)
        if match and os.path.realpath(os.path.join(folder, unescaped(match.group(2) or b""))) == folder:
            prefix = join_url(url, unescaped(match.group(3)))
            if prefix not in failed and (exists(prefix + ".index") or exists(prefix)):
                kept.append(match.group(1) + b': "' + match.group(3) + b'"\n')
            elif match.group(1) == b"model_checkpoint_path":
                return False
            else:
                is_shortened = True
        elif not (is_shortened and line.startswith(b"all_model_checkpoint_timestamps")):
            kept.append(line)
    send_bytes(b"".join(kept), state.target)
    return True


def unescaped(text):
    """A path as TensorFlow writes it, with octal escapes for what is not ASCII."""
    raw = codecs.escape_decode(text)[0]
    return raw if isinstance(raw, str) else os.fsdecode(raw)


# Syncing during training


def keep_syncing(uploader, seconds):
    while True:
        time.sleep(seconds)
        try:
            with uploader.lock:
                errors = [error for _, error in sync(uploader)]
        except Exception as error:
            errors = [error]
        if errors:
            say("could not sync, and will try again: %r" % errors[0])


def sync(uploader):
    """Upload what is complete. Training goes on, so weights are first copied aside, where they cannot change."""
    changes = [result for result in uploader.changes() if not is_being_saved(result.path)]
    scratch = tempfile.mkdtemp(prefix=".obs-staging-", dir=uploader.work_folder)
    try:
        ready, copies = [], {}
        for group in saved_together(changes):
            name = os.path.basename(group[0].path)
            if (
                name == "checkpoint"
                or not (is_checkpoint(name) or is_weights(name))
                or copy_aside(group, scratch, copies)
            ):
                ready.extend(group)
        replaced = [result for result in ready if result in copies and exists(result.target)]
        replace_together(replaced, copies)
        uploader.sent.update((result.target, (result.path, result.stamp)) for result in replaced)
        # An index makes its checkpoint look complete, so it follows the rest.
        indexes = [result for result in ready if result.path.endswith(".index") and result not in replaced]
        states = [result for result in ready if os.path.basename(result.path) == "checkpoint"]
        later = set(replaced + indexes + states)

        def send_copy(result):
            return send_file(result._replace(path=copies.get(result, result.path)))

        errors = uploader.send([result for result in ready if result not in later], send_copy)
        return errors or uploader.send(indexes + states, send_copy)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def is_being_saved(path):
    """TensorFlow writes a checkpoint under temporary names, and then renames its files."""
    return bool(re.search(r"_temp(_[0-9a-f]+)?[/\\]part-|\.tempstate\d+$|\.tmp[0-9a-f]+$", path))


def saved_together(results):
    """Group the files of each checkpoint. Any other file is a group of its own."""
    groups = collections.OrderedDict()
    for result in results:
        is_part = is_checkpoint(os.path.basename(result.path))
        groups.setdefault(os.path.splitext(result.path)[0] if is_part else result.path, []).append(result)
    return list(groups.values())


def copy_aside(group, scratch, copies):
    """Add a group's files to `copies`. Return False if the script is still writing them."""
    times = {os.path.splitext(result.path)[1]: result.stamp[0] for result in group}
    data_times = [written for suffix, written in times.items() if suffix.startswith(".data-")]
    if data_times and times.get(".index", 0) < max(data_times):
        return False
    if is_weights(group[0].path) and abs(time.time() - group[0].stamp[0]) < 0.1:
        return False  # such files are written in place
    for result in group:
        copies[result] = os.path.join(scratch, str(len(copies)))
        try:
            shutil.copyfile(result.path, copies[result])
        except (IOError, OSError):
            if os.path.exists(result.path):
                raise
    return all(stamp_of(result.path) == result.stamp for result in group)


def replace_together(results, copies):
    """Upload under other names first, so that a kill is unlikely to leave half of an old checkpoint."""
    for result in results:
        copy_file(copies[result], result.target + ".new")
    for result in results:
        rename = obs_files().rename if is_obs(result.target) else shutil.move
        rename(result.target + ".new", result.target)


# Endings


def run_at_end(finish):
    """Call `finish` once, when this process exits, calls os._exit or gets SIGTERM. If it fails, the job fails."""
    pid, real_exit = os.getpid(), os._exit
    calls = []

    def finish_once():
        if os.getpid() != pid or calls:
            return
        calls.append(True)
        try:
            flush_open_files()
            is_complete = finish()
        except Exception as error:
            say("the upload failed: %r" % error)
            is_complete = False
        if not is_complete:
            real_exit(1)  # Python would ignore an error here, and report success

    def at_exit():
        try:
            if os.getpid() == pid:
                wait_for_last_results()
        finally:
            finish_once()

    def exit_at_once(status):
        finish_once()
        real_exit(status)

    def on_sigterm(number, frame):
        if os.getpid() == pid and calls:
            return  # the upload is under way
        finish_once()
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    atexit.register(at_exit)
    os._exit = exit_at_once
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, on_sigterm)
        keep_from_forks(on_sigterm)


def keep_from_forks(handler):
    """A worker with a Python handler would ignore SIGTERM until its native call returns."""
    real_fork = getattr(os, "fork", None)

    def fork():
        child = real_fork()
        if child == 0 and signal.getsignal(signal.SIGTERM) is handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        return child

    if real_fork:
        os.fork = fork


def wait_for_last_results():
    """Do now what other exit handlers would do after ours: wait for child processes, and stop the NPU's profiler."""
    if "multiprocessing" in sys.modules:
        for child in sys.modules["multiprocessing"].active_children():
            if not child.daemon:
                child.join()
    close_npu = getattr(sys.modules.get("npu_bridge"), "npu_close", None)
    if close_npu:
        atexit.unregister(close_npu)
        close_npu()


def flush_open_files():
    """Python flushes a file that the script never closed only after the exit handlers."""
    for item in gc.get_objects():
        if type(item) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            try:
                item.flush()
            except (IOError, OSError, RuntimeError, ValueError):
                continue
