"""Measures the rewriter's CPU time and memory, and optionally a peer's on the same inputs in the same run.

    python tests/benchmarks/rewriting.py PROJECTS --script LeNet/Train.py --peer "python main.py -i {input} -o {output}"

PROJECTS holds one folder a project. Everything runs on copies. Needs a Unix.
"""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import click

NPUMIGRATE = [sys.executable, "-m", "npumigrate"]
FUNCTION = """
def train_{0}(steps):
    weight = tf.Variable({0}.0)
    step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(weight))
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for _ in range(steps):
            sess.run(step)
"""


class Cost(NamedTuple):
    seconds: float  # user and system, child processes included
    megabytes: float  # of the largest process
    status: int


def measure(arguments, repeats=1, cwd=None, answers=b""):
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile() as stdin:
            stdin.write(answers)
            stdin.seek(0)
            quiet = subprocess.DEVNULL
            process = subprocess.Popen(arguments, cwd=cwd, stdin=stdin, stdout=quiet, stderr=quiet)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        unit = 2**20 if sys.platform == "darwin" else 2**10
        costs.append(Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit, process.returncode))
    return costs[0]._replace(seconds=statistics.median(cost.seconds for cost in costs))


def copy_sources(source, target):
    for path in source.rglob("*"):
        if path.suffix in (".py", ".ipynb") and path.is_file():
            (target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target / path.relative_to(source))
    return target


class Bench:
    def __init__(self, scratch, earlier, peer, peer_folder, peer_input):
        self.scratch = scratch
        self.earlier = earlier and shlex.split(earlier)
        self.peer = peer and (shlex.split(peer), peer_folder, (peer_input + "\n").encode() * 100)

    def ours(self, path, repeats=1):
        return measure([*NPUMIGRATE, str(path), "--output", tempfile.mkdtemp(dir=self.scratch)], repeats)

    def theirs(self, folder, repeats=1):
        words, cwd, answers = self.peer
        places = {"input": folder, "output": tempfile.mkdtemp(dir=self.scratch)}
        return measure([word.format(**places) for word in words], repeats, cwd, answers)

    def against_earlier(self, path, repeats):
        """Previews in one process. The two take turns, so that a change in the machine's load reaches both."""
        if not self.earlier:
            return
        commands = [[*command, str(path), "--jobs", "1"] for command in (NPUMIGRATE, self.earlier)]
        rounds = [[measure(command).seconds for command in commands] for _ in range(repeats)]
        ours, earlier = map(statistics.median, zip(*rounds, strict=True))
        print(f"  in turns with the earlier release: {ours:.3f} s against {earlier:.3f} s, {ours / earlier:.2f} times")

    def whole_projects(self, projects):
        copy = copy_sources(projects, self.scratch / "projects")
        if self.peer:
            costs = {folder: self.theirs(folder) for folder in sorted(copy.iterdir()) if folder.is_dir()}
            for folder in [folder for folder, cost in costs.items() if cost.status]:
                print(f"left out on both sides, since the peer stops on it: {folder.name}")
                shutil.rmtree(folder)
                del costs[folder]
        cost = self.ours(copy, 3)
        scripts, books = (len(list(copy.rglob(pattern))) for pattern in ("*.py", "*.ipynb"))
        print(f"whole projects, {scripts} scripts and {books} notebooks: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB")
        self.against_earlier(copy, 7)
        if self.peer:
            compare("the peer", sum(cost.seconds for cost in costs.values()), cost.seconds)

    def one_script(self, script):
        cost = self.ours(script, 9)
        print(f"{script.name} from a cold process: {cost.seconds:.3f} s")
        self.against_earlier(script, 21)
        if self.peer:
            alone = self.scratch / "alone"
            alone.mkdir()
            shutil.copy(script, alone)
            compare("the peer", self.theirs(alone, 3).seconds, cost.seconds)

    def nothing_to_migrate(self):
        path = self.generated("clean", 1, 0) / "p0" / "train.py"
        ours = measure([*NPUMIGRATE, str(path)], 21).seconds
        print(f"one file with nothing to migrate: {ours:.3f} s")
        self.against_earlier(path, 21)
        bare = measure([sys.executable, "-c", "import click"], 21).seconds
        print(f"  a bare `import click`: {bare:.3f} s; ours is {ours / bare:.1f} times that")

    def scaling(self):
        for title, sizes in (("files", ((100, 3), (1000, 3))), ("length", ((1, 300), (1, 3000)))):
            small, large = (self.ours(self.generated(f"{title}{size}", *size), 3).seconds for size in sizes)
            print(f"ten times the {title}: {small:.2f} s to {large:.2f} s, {large / small:.1f} times")

    def generated(self, name, files, functions):
        code = "import tensorflow as tf\n\nscale = tf.constant(2.0)\n" + "".join(map(FUNCTION.format, range(functions)))
        for number in range(files):
            (self.scratch / name / f"p{number}").mkdir(parents=True)
            (self.scratch / name / f"p{number}" / "train.py").write_text(code)
        return self.scratch / name


def compare(name, theirs, ours):
    print(f"  {name}: {theirs:.2f} s, {theirs / ours:.1f} times ours")


@click.command(help=__doc__)
@click.argument("projects", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--script", help="A script below PROJECTS to time alone.")
@click.option("--earlier", help="The command of an earlier npumigrate, to compare with.")
@click.option("--peer", help="The peer's command, with {input} and {output} for the folders.")
@click.option("--peer-folder", help="The folder to run the peer in.")
@click.option("--peer-input", default="", help="A line that answers each of the peer's prompts.")
def main(projects, script, **others):
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), **others)
        bench.whole_projects(projects)
        if script:
            bench.one_script(projects / script)
        bench.nothing_to_migrate()
        bench.scaling()


if __name__ == "__main__":
    main()
