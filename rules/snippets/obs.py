"""Copies a training job's data from OBS, and its results back however the job ends.

A script calls `stage` with one step for each folder:

    stage(__file__, download("data", "obs://bucket/data"), resume_and_upload("checkpoint", "--train_url"))

A URL can also be the name of the option in which a ModelArts job gets it. Such a step does nothing if the option is
not given. A result is any file that the job creates or changes, in its output folders or under its code folder.
"""

import atexit
import codecs
import collections
import contextlib
import fnmatch
import gc
import glob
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
        job.begin()
    for action in job.last_steps:
        action()
    if job.uploader and is_first_rank():
        for action in job.uploader.at_start:
            action()


def download(folder, url, own=False):
    """Copy a URL into a folder. `own` says that the script reads the URL's option itself."""

    def step(job):
        local, remote = job.route(folder, url, own)
        if remote and local:
            job.inputs.append(local)
            once_per_host((remote, local), lambda: fetch_input(job, remote, local))
        elif remote:
            say(remote + " is not downloaded, because the script was given no folder for it.")

    return step


def upload(folder, url, own=False):
    """Send what the job writes in a folder to a URL. The first URL also gets all the other results."""
    return lambda job: add_output(job, folder, url, own)


def resume_and_upload(folder, url, own=False):
    """Bring the results of earlier jobs back from a URL, and send this job's results there."""

    def step(job):
        output = add_output(job, folder, url, own)
        if output:  # after the downloads, so that it knows where the data is
            job.last_steps.append(lambda: once_per_host(output, lambda: fetch_results(job, output.url, output.folder)))

    return step


def also_upload(folder):
    """Look for results in a folder outside the code folder too. Put this after the step that gives the URL."""

    def step(job):
        if not (job.uploader and folder):
            return
        places = job.uploader.places
        prefixes = [place.prefix for place in places]
        # Below the URL a relative folder keeps its path, and an absolute one its name, if that is free.
        names = [name for name in os.path.normpath(folder).split(os.sep) if name not in ("", ".", "..")]
        if os.path.isabs(folder) and os.path.basename(os.path.normpath(folder)) + "/" not in prefixes:
            names = names[-1:]
        if not is_inside(os.path.abspath(folder), os.getcwd()):
            places.append(Place(os.path.abspath(folder), None, job.uploader.url, "/".join(names + [""])))

    return step


def sync_every(seconds):
    """Upload during training too, so that a killed job keeps its last whole checkpoint. Put this after the URLs."""

    def step(job):
        if job.uploader:
            syncer = Syncer(job.uploader, seconds)
            # An earlier job may have been killed between the renames of one checkpoint.
            job.last_steps.insert(0, lambda: once_per_host(syncer.list_url, syncer.finish_renames))
            job.uploader.at_start.append(syncer.start)
            job.uploader.at_end.append(syncer.stop)

    return step


def upload_after_each_cell():
    """A notebook's kernel stays alive, so upload after each cell, even one that fails."""

    def step(job):
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if job.uploader and shell and is_first_rank():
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

    def supply(job):
        if job.has_begun and name not in job.options:
            sys.argv.extend([name, value])

    return lambda job: job.last_steps.append(lambda: supply(job))


def hide_options(*names):
    """In a job, take the options that ModelArts adds off the command line, since the script would refuse them."""

    def hide(job):
        if job.has_begun:
            sys.argv[1:] = without_options(sys.argv[1:], names)

    return lambda job: job.last_steps.append(lambda: hide(job))


def hide_unknown_options(*names):
    """Like `hide_options`, for a script that computes its options' names: argparse keeps those that it defines."""
    import argparse

    parse = argparse.ArgumentParser.parse_known_args

    def parse_known_args(parser, args=None, namespace=None):
        if args is None or list(args) == sys.argv[1:]:
            parsers = [parser]
            for current in parsers:
                for action in current._actions:
                    if action.nargs == argparse.PARSER:
                        parsers.extend(action.choices.values())
            known = {name for current in parsers for name in current._option_string_actions}
            args = without_options(sys.argv[1:], set(names) - known)
        return parse(parser, args, namespace)

    def hide(job):
        if job.has_begun:
            argparse.ArgumentParser.parse_known_args = parse_known_args

    return lambda job: job.last_steps.append(lambda: hide(job))


# The command line and the working folder


def option(name, default):
    """The value of one of the script's options, before the script has parsed them."""
    return given_options().get(name, default)


def given_options():
    """Read both `--name=value` and `--name value`."""
    options = {}
    for word, following in zip(sys.argv[1:], sys.argv[2:] + [None]):
        name, equals, value = word.partition("=")
        if name.startswith("-"):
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


def replace_argument(old, new, name=None):
    """Replace a value on the command line: that of one option, or everywhere."""
    for index, word in enumerate(sys.argv):
        start, _, value = word.partition("=")
        if word == old and name in (None, sys.argv[index - 1]):
            sys.argv[index] = new
        elif word.startswith("-") and value == old and name in (None, start):
            sys.argv[index] = start + "=" + new


class Job(object):
    """What the steps share."""

    def __init__(self, script):
        self.script = script
        self.script_folder = os.path.dirname(os.path.abspath(script)) if script else os.getcwd()
        self.root = self.start_folder = self.script_folder
        self.options = given_options()
        self.moved_paths = {}
        self.has_begun = False
        self.inputs = []
        self.uploader = None
        self.last_steps = []

    def begin(self):
        """ModelArts starts a job above its code folder, where the script's relative paths would lead nowhere."""
        here, root = os.path.realpath("."), os.path.realpath(self.root)
        if not self.has_begun and here != root and is_inside(root, here):
            self.moved_paths = change_folder(self.start_folder)
        self.has_begun = True

    def route(self, folder, source, own):
        """Return a step's folder as an absolute path, and its URL, which is None if the step has nothing to do."""
        given = self.options.get(source) if source.startswith("--") else source
        if not given or (own and not is_obs(given) and "MA_JOB_DIR" not in os.environ):
            self.options.pop(source, None)  # an ordinary run on the user's machine
            return None, None
        url = given.rstrip("/") if is_obs(given) else os.path.abspath(given)
        self.begin()
        if own:
            folder = (folder or source.lstrip("-")) if is_obs(url) else url
            replace_argument(self.moved_paths.get(given, given), folder, source)
        return folder and os.path.abspath(self.moved_paths.get(folder, folder)), url


def change_folder(folder):
    """Keep imports and the paths on the command line working. Return the paths that became absolute."""
    sys.path[:] = [os.path.abspath(path) for path in sys.path]
    for names in [vars(module) for module in list(sys.modules.values()) if type(module) is type(sys)]:
        if names.get("__file__"):
            names["__file__"] = os.path.abspath(names["__file__"])
        if isinstance(names.get("__path__"), list):
            names["__path__"][:] = [os.path.abspath(path) for path in names["__path__"]]
    sys.argv[0] = os.path.abspath(sys.argv[0])
    moved = {}
    for path in filter(None, sys.argv[1:] + list(given_options().values())):
        first = path.split("/")[0]
        is_path = os.path.isfile(path) or ("/" in path and os.path.isdir(first))
        if is_path and not os.path.exists(os.path.join(folder, first)):
            moved[path] = os.path.join(os.getcwd(), path)
            replace_argument(path, moved[path])
    os.chdir(folder)
    return moved


def is_inside(path, folder):
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def say(message):
    sys.stderr.write("OBS staging: " + message + "\n")
    sys.stderr.flush()


def first_few(items):
    more = " and %d more" % (len(items) - 10) if len(items) > 10 else ""
    return ", ".join(sorted(items)[:10]) + more


# Storage: an OBS URL, or a local folder that the platform copies by itself


def is_obs(url):
    return url.startswith(("obs://", "s3://"))


def obs_files():
    """Import MoXing, which exists only on ModelArts. Its log handler would turn the script's basicConfig off."""
    if "moxing" not in sys.modules:
        handlers = logging.root.handlers[:]
        __import__("moxing")
        logging.root.handlers[:] = handlers
    return sys.modules["moxing"].file


def with_retries(action, *args):
    for pause in (0.2, 1):
        try:
            return action(*args)
        except Exception:
            time.sleep(pause)
    return action(*args)


def exists(url):
    return obs_files().exists(url) if is_obs(url) else os.path.exists(url)


def is_folder(url):
    return obs_files().is_directory(url) if is_obs(url) else os.path.isdir(url)


def holds_files(url):
    return is_folder(url) and bool(obs_files().list_directory(url) if is_obs(url) else os.listdir(url))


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
    for name in os.listdir(url):
        if os.path.isdir(url + "/" + name):
            copy_folder(url + "/" + name, folder + "/" + name)
        elif os.path.isfile(url + "/" + name):
            copy_file(url + "/" + name, folder + "/" + name)


@contextlib.contextmanager
def scratch_folder(parent=None):
    folder = tempfile.mkdtemp(prefix=".obs-staging-", dir=parent)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_bytes(content, url):
    with scratch_folder() as scratch:
        with open(scratch + "/file", "wb") as file:
            file.write(content)
        copy_file(scratch + "/file", url)


def read_table(url):
    """Read a JSON object of names. It is empty if the file is missing, or was cut short by a kill."""
    if not exists(url):
        return {}
    with scratch_folder() as scratch:
        copy_file(url, scratch + "/file")
        with open(scratch + "/file") as file:
            text = file.read()
    table = json.loads(text) if text.endswith("}") else {}
    if str is bytes:  # Python 2
        return {key.encode("utf-8"): value.encode("utf-8") for key, value in table.items()}
    return table


# Ranks


def is_first_rank():
    """Whether this process uploads. A job numbers its processes with RANK_ID, or names its chief with CM_*."""
    get = os.environ.get
    if get("CM_CHIEF_IP") and not get("RANK_ID"):
        device = get("ASCEND_DEVICE_ID") or get("DEVICE_ID", "0")
        return get("CM_WORKER_IP") == get("CM_CHIEF_IP") and device == get("CM_CHIEF_DEVICE", "0")
    return get("RANK_SIZE") == "1" or (get("RANK_ID") or "0").split("-")[-1] == "0"


def once_per_host(key, action):
    """Let the first process on a host do an action, while the others wait for it."""
    if os.name != "posix":
        with_retries(action)
        return
    import fcntl

    key = zlib.crc32(repr((key, os.environ.get("JOB_ID"))).encode("utf-8"))
    lock = os.open("%s/.obs-staging-%d-%x" % (tempfile.gettempdir(), os.getuid(), key), os.O_RDWR | os.O_CREAT, 0o600)
    running, fetching = 0, 1  # the two bytes that are locked
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, running)
        os.ftruncate(lock, 0)  # no other process is running, so any "done" is from an earlier job
    except (IOError, OSError):
        pass
    fcntl.lockf(lock, fcntl.LOCK_SH, 1, running)  # held until this process ends
    fcntl.lockf(lock, fcntl.LOCK_EX, 1, fetching)
    try:
        if not os.read(lock, 4):
            with_retries(action)
            os.write(lock, b"done")
    finally:
        fcntl.lockf(lock, fcntl.LOCK_UN, 1, fetching)


# Kinds of files

CODE = re.compile(r"\.(py[cox]?|ipynb|sh|so)$")
CHECKPOINT = re.compile(r"(^|[/\\])checkpoint$|\.(index|meta|ckpt(-\d+)?|data-\d+-of-\d+)$")
WEIGHTS = re.compile(r"\.(h5|hdf5|model|np[yz]|pb|pickle|pkl|weights)$")
CACHE = re.compile(r"\.obs-staging-|kernel_meta|(\.git|\.ipynb_checkpoints|__pycache__|(fusion|check)_result.*json)$")


def holds_home(folder):
    return is_inside(os.path.realpath(os.path.expanduser("~")), os.path.realpath(folder))


def is_data(job, path, output_folder):
    """Whether a path is in an input folder, and not in an output folder that lies deeper."""
    folders = [folder for folder in job.inputs if is_inside(path, folder)]
    return any(not output_folder or is_inside(folder, output_folder) for folder in folders)


# Downloading


def fetch_input(job, url, folder):
    if holds_files(url):
        if os.path.realpath(url) != os.path.realpath(folder):
            copy_folder(url, folder)
    elif is_folder(url) or not exists(url):
        error = SystemExit if job.script else IOError
        raise error("There is no data at " + url)
    elif url != folder:
        copy_file(url, os.path.join(folder, os.path.basename(url)))


def fetch_results(job, url, folder):
    """Put each result of earlier jobs back where it was written."""
    if url == folder or not holds_files(url):
        return
    origins = {name: os.path.abspath(path) for path, name in read_table(url + "/.obs-staging-paths.json").items()}
    kept = []
    make_folder(folder)
    with scratch_folder(folder) as scratch:
        copy_folder(url, scratch)
        for fetched, name, _ in list(files_in(scratch, None, set())):
            path = origins.get(name, os.path.join(folder, name))
            if may_restore(job, path, None if name in origins else folder):
                make_folder(os.path.dirname(path))
                shutil.move(fetched, path)
            else:
                kept.append(name)
    if kept:
        say("not brought back, because they would replace or join code or data: " + first_few(kept))


def may_restore(job, path, output_folder):
    """Only a saved model may replace a file or go among the data. Code never comes back."""
    parent = os.path.dirname(path)
    while not os.path.lexists(parent):
        parent = os.path.dirname(parent)
    is_ours = any(is_inside(path, place.folder) for place in job.uploader.places)
    if CODE.search(path) or os.path.isdir(path) or not os.path.isdir(parent) or not is_ours:
        return False
    if CHECKPOINT.search(path):
        return True
    is_model = output_folder and WEIGHTS.search(path)
    if is_data(job, path, output_folder):
        return is_model and not os.path.lexists(path)
    return is_model or not os.path.lexists(path)


# Finding the results

# `pattern` picks names in the folder, or is None for all. `prefix` goes before them, and is None in an output folder.
Place = collections.namedtuple("Place", "folder pattern url prefix")
Result = collections.namedtuple("Result", "path target stamp")


def add_output(job, folder, url, own):
    """Return the Place that owns the URL, or None if there is no URL in this run."""
    folder, url = job.route(folder, url, own)
    if not url:
        return None
    folder, pattern = folder or os.getcwd(), None
    if "*" in os.path.basename(folder):
        folder, pattern = os.path.split(folder)
    elif holds_home(folder):
        sys.exit("Give the output a folder of its own: all of %s would be searched for results." % folder)
    if is_obs(url):
        obs_files()  # a missing MoXing should stop the job now, and not after training
    elif os.path.realpath(url) == os.path.realpath(folder):
        url = folder
    job.uploader = job.uploader or Uploader(job, url)
    earlier = [place for place in job.uploader.places if place.url == url and place.prefix is None]
    job.uploader.places.append(Place(folder, pattern, url, "" if earlier and url == job.uploader.url else None))
    return (earlier or job.uploader.places)[-1]


def stamp_of(path):
    """What changes when a file does. None for anything but a file, such as a dangling link."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_mtime, status.st_size, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def files_in(top, pattern, seen):
    """Yield the path, name and stamp of each file below a folder. Skip caches, and the real paths in `seen`."""
    for parent, folders, names in os.walk(top, followlinks=True):
        if parent != top and ("pyvenv.cfg" in names or "conda-meta" in folders):
            folders[:], names = [], []
        if parent == top and pattern:
            folders[:] = fnmatch.filter(folders, pattern)
            names = fnmatch.filter(names, pattern) + ["checkpoint"]
        folders[:] = [name for name in folders if should_enter(os.path.join(parent, name), top, seen)]
        for name in names:
            path = os.path.join(parent, name)
            stamp = stamp_of(path)
            if stamp and not CACHE.match(name):
                yield path, path[len(top) :].lstrip(os.sep).replace(os.sep, "/"), stamp


def should_enter(folder, top, seen):
    real = os.path.realpath(folder)
    if real in seen or CACHE.match(os.path.basename(folder)) or holds_home(real):
        return False
    if os.path.islink(folder) and (is_inside(real, os.path.realpath(top)) or is_inside(os.path.realpath(top), real)):
        return False
    seen.add(real)
    return True


# Uploading


class Names(object):
    """The name at the URL of each result from outside the output folder. A later job needs it to put the file back."""

    def __init__(self, url, found):
        self.table_url = url + "/.obs-staging-paths.json"
        self.saved = self.attempt(read_table) or {}
        self.table, self.used = dict(self.saved), set(self.saved.values())
        own = [name for place, name, _ in found.values() if place.url == url and place.prefix is None]
        self.reserved = {name.split("/")[0] for name in own}

    def has_lost_its_name(self, path):
        return self.table.get(path, "").split("/")[0] in self.reserved

    def choose(self, path, name):
        """A name that is taken gets "other-" before it."""
        if path not in self.table or self.has_lost_its_name(path):
            while name in self.used or name.split("/")[0] in self.reserved:
                name = "other-" + name
            self.table[path] = name
            self.used.add(name)
        return self.table[path]

    def save(self):
        if self.table != self.saved:
            self.attempt(lambda url: write_bytes(json.dumps(self.table).encode("ascii"), url))

    def attempt(self, action):
        """The results matter more than this table, so a failure does not stop them."""
        try:
            return with_retries(action, self.table_url)
        except Exception as error:
            say("a resume may put files in the wrong folder, because %s failed: %r" % (self.table_url, error))


class Uploader(object):
    """Knows which files were there before the job, and sends the others."""

    def __init__(self, job, url):
        self.job, self.url = job, url
        self.work_folder = os.getcwd()
        self.places = [Place(self.work_folder, None, url, "")]
        if not is_inside(os.path.realpath(job.root), self.work_folder):
            self.places.append(Place(job.root, None, url, os.path.basename(job.root) + "/"))
        self.before = {}  # the stamp of each path when the job started
        self.sent = {}  # the Result that each target was last given
        self.left_out = set()
        self.lock = threading.RLock()
        self.at_start = [self.remember_files, lambda: run_at_end(self.finish)]
        self.at_end = []

    def remember_files(self):
        self.before = {path: stamp for path, (_, _, stamp) in self.files().items()}

    def files(self):
        """Return the place, name and stamp of each path."""
        seen = {os.path.realpath(place.folder) for place in self.places if not place.pattern}
        found = {}
        for place in sorted(self.places, key=lambda place: place.prefix is not None):
            is_shared = holds_home(place.folder) or place.folder == tempfile.gettempdir()
            if is_shared and place.prefix is not None and not place.pattern:
                self.left_out.add(place.folder + " (a home or system folder)")
                continue
            for path, name, stamp in files_in(place.folder, place.pattern, seen):
                is_our_copy = path in self.sent and self.sent[path].path != path
                if path not in found and not is_our_copy:
                    found[path] = place, name, stamp
        return found

    def is_result(self, path, place):
        output_folder = place.folder if place.prefix is None else None
        is_model = CHECKPOINT.search(path) or (output_folder and WEIGHTS.search(path))
        if CODE.search(path) or (path in self.before and not is_model and is_data(self.job, path, output_folder)):
            self.left_out.add(path + " (code or downloaded data)")
            return False
        return True

    def changes(self):
        """Return the results that their URL lacks."""
        found = self.files()
        names = Names(self.url, found)
        results = []
        for path, (place, name, stamp) in found.items():
            origin = os.path.relpath(path, self.work_folder)
            is_changed = self.before.get(path) != stamp or names.has_lost_its_name(origin)
            if is_changed and self.is_result(path, place):
                self.before.pop(path, None)
                if place.prefix is not None:
                    name = names.choose(origin, place.prefix + name)
                results.append(Result(path, place.url + "/" + name, stamp))
        names.save()
        self.sent.update((result.target, result) for result in results if result.path == result.target)
        return [result for result in results if self.sent.get(result.target) != result]

    def send(self, results, copy):
        """Return the error of each result that failed. Use threads, since each request waits for an answer."""
        pending, errors = iter(results), {}

        def work():
            for result in pending:
                try:
                    # Once many files have failed, the fault is not a passing one.
                    has_arrived = with_retries(copy, result) if len(errors) < 8 else copy(result)
                    if has_arrived:
                        self.sent[result.target] = result
                except Exception as error:
                    errors[result] = error

        run_in_threads(work, min(len(results) // 4, 8))
        return errors

    def send_changes(self):
        """Upload the `checkpoint` files last. Return whether all went well."""
        with self.lock:
            results = self.changes()
            errors = self.send([result for result in results if not is_state(result)], send_file)
            failed = {os.path.splitext(result.target)[0] for result in errors}
            errors.update(self.send(list(filter(is_state, results)), lambda state: send_state(state, failed)))
        if errors:
            reasons = ["%s to %s (%r)" % (result.path, result.target, error) for result, error in errors.items()]
            say("the upload failed: " + first_few(reasons))
        return not errors

    def finish(self):
        for action in self.at_end:
            action()
        is_complete = self.send_changes()
        urls = first_few({place.url for place in self.places})
        if self.left_out:
            say("not uploaded: " + first_few(self.left_out))
        if self.sent:
            say("uploaded %d file(s) to %s" % (len(self.sent), urls))
        else:
            folders = first_few({place.folder for place in self.places})
            say("WARNING: NOTHING WAS UPLOADED to %s. Results were looked for in %s." % (urls, folders))
        return is_complete


def run_in_threads(work, count):
    """Call `work` in this thread and in `count` others."""
    threads = [threading.Thread(target=work) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
    except RuntimeError:  # some versions of Python start no thread while they exit
        pass
    work()
    for thread in filter(threading.Thread.is_alive, threads):
        thread.join()


def send_file(result):
    """Return False for a file that has gone in the meantime, as old checkpoints do."""
    if not os.path.exists(result.path):
        return False
    copy_file(result.path, result.target)
    return True


def is_state(result):
    """Whether a result is the file in which TensorFlow lists a folder's checkpoints."""
    return os.path.basename(result.path) == "checkpoint"


def send_state(state, failed):
    content = portable_state(state.path, state.target, failed)
    if content is None:
        say("%s is not uploaded, because the checkpoint that it names is not at the URL." % state.path)
        return False
    write_bytes(content, state.target)
    return True


def portable_state(path, target, failed):
    """A `checkpoint` file with relative paths, and only the checkpoints at its URL. None if the newest is not there."""
    with open(path, "rb") as file:
        lines = file.readlines()
    kept = []
    for line in lines:
        match = re.match(b'((all_)?model_checkpoint_paths?): "(?:.*/)?(.*)"', line)
        if match:
            name = codecs.escape_decode(match.group(3))[0]  # what is not ASCII has octal escapes
            prefix = os.path.dirname(target) + "/" + (name if str is bytes else os.fsdecode(name))
            if prefix not in failed and (exists(prefix + ".index") or exists(prefix)):
                kept.append(match.group(1) + b': "' + match.group(3) + b'"\n')
            elif not match.group(2):
                return None
        else:
            kept.append(line)
    return b"".join(kept)


# Syncing during training


class Syncer(object):
    """Uploads from a thread. Saved models go up under temporary names, and are renamed once they are whole."""

    def __init__(self, uploader, seconds):
        self.uploader, self.seconds = uploader, seconds
        self.list_url = uploader.url + "/.obs-staging-renames.json"
        self.is_stopped = False

    def start(self):
        thread = threading.Thread(target=self.keep_syncing)
        thread.daemon = True
        thread.start()

    def keep_syncing(self):
        while not self.is_stopped:
            time.sleep(self.seconds)
            with self.uploader.lock:
                if not self.is_stopped:
                    self.try_to_sync()

    def stop(self):
        """Sync once more, since a kill can come during the last upload too."""
        with self.uploader.lock:
            self.is_stopped = True
            if not self.try_to_sync():  # the plain upload follows, and no old rename may undo it
                with_retries(write_bytes, b"{}", self.list_url)

    def try_to_sync(self):
        try:
            with_retries(self.finish_renames)
            self.sync()
        except Exception as error:
            say("could not sync, and will try again: %r" % error)
            return False
        return True

    def sync(self):
        results = [result for result in self.uploader.changes() if not is_being_saved(result.path)]
        models = [result for result in results if CHECKPOINT.search(result.path) or WEIGHTS.search(result.path)]
        with scratch_folder() as scratch:
            # Training goes on, so the models are first copied aside, where they cannot change.
            states = [copy_aside([result], scratch) for result in models if is_state(result)]
            groups = [copy_aside(saved_with(result), scratch) for result in models if not is_state(result)]
            for copies in filter(None, groups):
                self.replace(copies)
            for copies in filter(None, states):
                self.replace_state(*copies[0])
        errors = self.uploader.send(list(set(results) - set(models)), send_file)
        if errors:
            raise errors.popitem()[1]

    def replace_state(self, state, copy):
        content = with_retries(portable_state, copy, state.target, ())
        if content is not None:
            write_bytes(content, copy)
            self.replace([(state, copy)])

    def replace(self, copies):
        """Upload files that belong together. The list of renames lets the next job finish them after a kill."""
        renames = {}
        for result, copy in copies:
            temporary = "%s/.obs-staging-%s" % os.path.split(result.target)
            with_retries(copy_file, copy, temporary)
            renames[temporary] = result.target
        with_retries(write_bytes, json.dumps(renames).encode("ascii"), self.list_url)
        with_retries(self.finish_renames)
        self.uploader.sent.update((result.target, result) for result, _ in copies)

    def finish_renames(self):
        urls = [place.url for place in self.uploader.places]
        # An index makes its checkpoint look complete, and sorts after the data.
        for source, target in sorted(read_table(self.list_url).items()):
            if all(any(is_inside(path, url) for url in urls) for path in (source, target)) and exists(source):
                rename = obs_files().rename if is_obs(target) else shutil.move
                rename(source, target)
        if exists(self.list_url):
            remove = obs_files().remove if is_obs(self.list_url) else os.remove
            remove(self.list_url)


def is_being_saved(path):
    """TensorFlow writes a checkpoint under temporary names, and then renames its files."""
    return bool(re.search(r"_temp(_[0-9a-f]+)?[/\\]part-|\.tempstate\d+$|\.tmp[0-9a-f]+$", path))


def saved_with(result):
    """The files to upload together. A checkpoint's data goes with its index, which TensorFlow writes later."""
    prefix, suffix = os.path.splitext(result.path)
    if suffix.startswith(".data-"):
        return []
    if suffix != ".index":
        return [result]
    folder, start = os.path.split(prefix)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    parts = []
    for name in names:
        if re.match(re.escape(start) + r"\.data-\d+-of-\d+$", name):
            path = os.path.join(folder, name)
            parts.append(Result(path, os.path.splitext(result.target)[0] + name[len(start) :], stamp_of(path)))
    if all(part.stamp and part.stamp[0] <= result.stamp[0] for part in parts):
        return parts + [result]
    return []


def copy_aside(results, scratch):
    """Return each result with the path of its copy, or nothing if the script is still writing one of them."""
    copies = [(result, os.path.join(tempfile.mkdtemp(dir=scratch), "file")) for result in results]
    for result, copy in copies:
        try:
            shutil.copyfile(result.path, copy)
        except (IOError, OSError):
            if stamp_of(result.path) == result.stamp:
                raise
    unfinished = files_open_for_writing()
    for result in results:
        if os.path.realpath(result.path) in unfinished or stamp_of(result.path) != result.stamp:
            return []
    return copies


def files_open_for_writing():
    """Those of this process. Only Linux tells."""
    paths = set()
    for link in glob.glob("/proc/self/fd/*"):
        try:
            if os.lstat(link).st_mode & stat.S_IWUSR:
                paths.add(os.readlink(link))
        except OSError:
            continue  # closed in the meantime
    return paths


# Endings


def run_at_end(finish):
    """Call `finish` when this process exits, calls os._exit or gets SIGTERM. If it fails, the job fails."""
    pid, real_exit, real_fork = os.getpid(), os._exit, getattr(os, "fork", None)
    under_way = []

    def end():
        if os.getpid() != pid:  # a forked worker
            return
        under_way.append(True)
        is_complete = False
        try:
            flush_open_files()
            is_complete = finish()
        except Exception as error:
            say("the upload failed: %r" % error)
        finally:
            if not is_complete:
                real_exit(1)  # Python would ignore an error here, and report success
        under_way.pop()

    def exit_at_once(status):
        end()
        real_exit(status)

    def on_sigterm(number, frame):
        if not under_way:
            end()
            signal.signal(number, previous)
            os.kill(os.getpid(), number)

    def fork():
        """A worker with a Python handler would ignore SIGTERM until its native call returns."""
        child = real_fork()
        if child == 0 and signal.getsignal(signal.SIGTERM) is on_sigterm:
            signal.signal(signal.SIGTERM, previous)
        return child

    previous = signal.signal(signal.SIGTERM, on_sigterm) or signal.SIG_DFL
    atexit.register(end)
    atexit.register(run_earlier_exit_handlers)
    os._exit = exit_at_once
    if real_fork:
        os.fork = fork


def run_earlier_exit_handlers():
    """These would run after the upload. They wait for child processes, and write the profiler's last data."""
    for module, name in (("multiprocessing.util", "_exit_function"), ("npu_bridge", "npu_close")):
        if hasattr(sys.modules.get(module), name):
            getattr(sys.modules[module], name)()


def flush_open_files():
    """Python flushes a file that the script never closed only after the exit handlers."""
    items = gc.get_objects()
    if str is bytes:  # Python 2 does not list its files
        items += gc.get_referents(*items)
    for item in items:
        try:
            if type(item).__name__ in ("file", "TextIOWrapper", "BufferedWriter") and item.mode[0] != "r":
                item.flush()
        except Exception:
            continue  # closed, or not a real file
