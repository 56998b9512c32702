"""The fixed parts of the staging block, valid on Python 2.7 and 3.

A line that ends in `#? a` is written only if the script needs feature a, and `#? !a` only if it does not.
Code that runs at exit calls no builtin function: by then the script may have a global of that name.
"""

GIVEN = """\
words = [part for word in sys.argv for part in (word.split("=", 1) if word[:1] == "-" else [word])]
given = dict(zip(words, words[1:]))
"""

HIDE_JOB_OPTIONS = """\
added = $added  # by ModelArts
pairs = zip(sys.argv, sys.argv[1:])
sys.argv[1:] = [word for last, word in pairs if last not in added and word.split("=")[0] not in added]
"""

REFUSE_WIDE_OUTPUT = """\
for folder, url in outputs:
    whole = os.path.join(os.path.realpath(folder.rstrip("*")), "")
    if any((os.path.realpath(path) + "/").startswith(whole) for path in (".", os.path.expanduser("~"))):
        sys.exit("Give the output a folder of its own: all of %s would be uploaded." % whole)
"""

IMPORT_MOXING = """\
handlers = logging.root.handlers[:]  #? logging
import moxing as mox  #? !optional
if any("://" in url for folder, url in $every):  #? optional
    import moxing as mox  #? optional
logging.root.handlers[:] = handlers  # moxing adds one, which would turn basicConfig off  #? logging
"""

COPY = """\

def copy(path, target):  # a local file or folder, file by file
    if os.path.isdir(path):
        return [file for name in os.listdir(path) for file in copy(path + "/" + name, target + "/" + name)]
    if "://" in target:  #? job outputs
        mox.file.copy(path, target)  #? job outputs
    elif os.path.realpath(path) != os.path.realpath(target):  #? job outputs
    if os.path.realpath(path) != os.path.realpath(target):  #? job !outputs
        if not os.path.isdir(os.path.dirname(target)):  #? job
            os.makedirs(os.path.dirname(target))  #? job
        shutil.copyfile(path, target)  #? job
    mox.file.copy(path, target)  #? !job
    return [path]
"""

# Stands for `$download` in the two parts that follow.
DOWNLOAD = """\
file = os.path.join(folder, os.path.basename(url))  #? files
if "://" in url and mox.file.is_directory(url) and mox.file.list_directory(url):  #? job
if mox.file.is_directory(url) and mox.file.list_directory(url):  #? !job
    mox.file.copy_parallel(url, folder)
elif "://" in url and mox.file.exists(url) and not mox.file.is_directory(url):  #? job files
elif mox.file.exists(url) and not mox.file.is_directory(url):  #? !job files
    mox.file.make_dirs(folder)  #? files
    mox.file.copy(url, file)  #? files
elif not (os.path.exists(url) and copy(url, folder if os.path.isdir(url) else file)):  #? job inputs
elif os.path.isdir(url):  #? job !inputs
    copy(url, folder)  #? job !inputs
    if (folder, url) in inputs:  #? job inputs checkpoints
        sys.exit("There is no data at " + url)  #? job inputs checkpoints
    sys.exit("There is no data at " + url)  #? job inputs !checkpoints
elif (folder, url) in inputs:  #? !job inputs checkpoints
else:  #? !job inputs !checkpoints
    sys.exit("There is no data at " + url)  #? !job inputs !notebook
    raise IOError("There is no data at " + url)  #? inputs notebook
"""

FETCH_ONCE_A_HOST = """\

def download(url, folder):
    if (folder, url) in checkpoints and os.path.isdir(folder):  # the code and its folders must stay  #? loose
        fetched = tempfile.mkdtemp()  #? loose
        download(url, fetched)  #? loose
        for name in os.listdir(fetched):  #? loose
            if not name.endswith(".py") and not os.path.isdir(os.path.join(folder, name)):  #? loose
                shutil.move(os.path.join(fetched, name), os.path.join(folder, name))  #? loose
        return  #? loose
    $download

for folder, url in $fetched:
    job = repr((os.path.abspath(folder), url, os.getenv("JOB_ID"), os.getenv("RANK_SIZE")))
    with open("%s/obs-%x.lock" % (tempfile.gettempdir(), zlib.crc32(job.encode())), "a+") as served:
        if os.name == "posix":  # one rank a host downloads, while the others wait
            import fcntl
            fcntl.lockf(served, fcntl.LOCK_EX)
        served.seek(0)
        ranks = served.read().split()
        if not ranks or rank in ranks or not os.path.isdir(folder):  # the first rank of a new run
            served.truncate(0)
            download(url, folder)
        served.write(rank + "\\n")
"""

FETCH = """\

for folder, url in $fetched:
    $download
"""

UPLOAD_AT_EXIT = """\

def upload(signum=None, frame=None):  # at exit, or on SIGTERM
    try:
        for folder, url in outputs if os.getpid() == pid else []:  # not in a forked worker
            try:
                if os.path.isdir(folder):
                    (mox.file.copy_parallel if "://" in url else copy)(folder, url)  #? job
                    mox.file.copy_parallel(folder, url)  #? !job
                elif os.path.isdir(os.path.dirname(folder)):  # a pattern for files  #? patterns
                    parent, pattern = os.path.split(folder)  #? patterns
                    for name in fnmatch.filter(os.listdir(parent), pattern):  #? patterns
                        if not name.endswith(".py"):  #? patterns
                            copy(os.path.join(parent, name), os.path.join(url, name))  #? patterns
                else:  #? !patterns
                    sys.stderr.write("There is no %s to upload.\\n" % folder)  #? !patterns
            except RuntimeError:  # thread pools refuse work while Python shuts down
                copy(folder, url.rstrip("/"))  #? copy
                for path in [at + "/" + name for at, _, names in os.walk(folder) for name in names]:  #? !copy
                    mox.file.copy(path, os.path.join(url, os.path.relpath(path, folder)))  #? !copy
    except BaseException:  # Python would ignore it and report success
        try:
            sys.stderr.write("%sThe upload of %s to %s failed.\\n" % (traceback.format_exc(), folder, url))
            sys.stderr.flush()
            sys.stdout.flush()
        finally:
            os._exit(1)
    if signum:  # now end as the signal would have
        signal.signal(signum, previous or signal.SIG_DFL)
        os.kill(os.getpid(), signum)

if outputs and (rank == "0" or os.getenv("RANK_SIZE") == "1"):  #? job
if rank == "0" or os.getenv("RANK_SIZE") == "1":  #? !job
    atexit.register(upload)
    previous = signal.signal(signal.SIGTERM, upload)
"""

UPLOAD_AFTER_CELLS = """\

def upload(*event):  # the files that are new or changed
    for place, url in outputs:
        root = place if os.path.isdir(place) else os.path.dirname(place)  #? patterns
        found = [place] if root == place else glob.glob(place)  #? patterns
        paths = [at + "/" + name for top in found for at, _, names in os.walk(top) for name in names]  #? patterns
        for path in paths + [path for path in found if os.path.isfile(path)]:  #? patterns
        for path in [at + "/" + name for at, _, names in os.walk(place) for name in names]:  #? !patterns
            state = os.path.getmtime(path), os.path.getsize(path)
            if sent.get(path) != state and not path.endswith((".py", ".ipynb")):  #? patterns
                mox.file.copy(path, os.path.join(url, os.path.relpath(path, root)))  #? patterns
            if sent.get(path) != state:  #? !patterns
                mox.file.copy(path, os.path.join(url, os.path.relpath(path, place)))  #? !patterns
                sent[path] = state

sent = {}
shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
if shell:  # a kernel stays alive, so upload after each cell, even one that fails or is interrupted
    shell.events.register("post_run_cell", upload)
else:
    atexit.register(upload)
"""
