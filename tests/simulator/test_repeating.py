"""A seeded script computes the same in every run, and still means what it says."""

from pathlib import Path

import pytest
from running import run_script, run_source

pytestmark = pytest.mark.tensorflow

FIXTURES = Path(__file__).parents[2] / "fixtures" / "simulator"

ORDER = """\
import tensorflow as tf

x = tf.Variable(1.0)
double, add = tf.assign(x, x * 2), tf.assign_add(x, 3.0)
with tf.control_dependencies([add]):
    after = x + 0.5
before = tf.sqrt(tf.square(x))
counting = tf.while_loop(lambda i: i < 4, lambda i: tf.tuple([i + 1, tf.assign_add(x, 1.0)])[0], [0])
sess = tf.Session()
sess.run(x.initializer)
print(sess.run([after, before, add.op, double.op])[:2], sess.run(x))
print(sess.run([add.op, before])[1], sess.run(x))
print(sess.run([counting, before])[1], sess.run(x))
metadata = tf.RunMetadata()
sess.run(add, options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), run_metadata=metadata)
print(bool(metadata.step_stats.dev_stats))
"""


def test_races_within_a_run_have_one_result_whatever_the_graph_options():
    outputs = {run_script(FIXTURES / "races.py", *args, seeded=True).stdout for args in ((), (), ("other",))}

    assert len(outputs) == 1


def test_reads_come_first_writes_come_as_written_and_only_what_is_fetched_runs(tmp_path):
    assert run_source(ORDER, tmp_path, seeded=True).stdout == "[5.5, 1.0] 5.0\n5.0 8.0\n8.0 12.0\nTrue\n"


def test_entropy_folders_pipelines_and_generators_repeat(tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(20):
        (tmp_path / "data" / str(number * 7 % 20)).touch()

    first, second = (run_script(FIXTURES / "random_sources.py", cwd=tmp_path, seeded=True).stdout for _ in range(2))

    assert first == second


WORKERS = """\
import multiprocessing, time

def fill(name, count, delay, queue):
    for number in range(count):
        time.sleep(delay)
        queue.put(name + str(number))

queue = multiprocessing.%s(2)
for job in (("a", 3, 0.1), ("b", 1, 0.02), ("c", 4, 0)):
    multiprocessing.Process(target=fill, args=(*job, queue)).start()
print(queue.get(), queue.empty(), *[queue.get(timeout=30) for _ in range(7)], queue.empty())
"""
TASKS = """\
import multiprocessing
from npumigrate.simulator.probes import worker_queues
worker_queues._PATIENCE_SECONDS = 0.1

class Worker(multiprocessing.Process):
    def __init__(self, results):
        super().__init__(daemon=True)
        self.tasks, self.results = multiprocessing.Queue(), results
    def run(self):
        while True:
            self.results.put(2 * self.tasks.get())

results = multiprocessing.Queue()
idle, busy = Worker(results), Worker(results)
idle.start()
busy.start()
for number in range(3):
    busy.tasks.put(number)
    print(results.get())
"""


@pytest.mark.parametrize("kind", ["Queue", "JoinableQueue"])
def test_workers_fill_a_queue_in_turns_and_nothing_is_lost(kind, tmp_path):
    assert run_source(WORKERS % kind, tmp_path, seeded=True).stdout == "a0 False b0 c0 a1 c1 a2 c2 c3 True\n"


def test_a_worker_that_waits_for_a_task_does_not_stop_the_others(tmp_path):
    assert run_source(TASKS, tmp_path, seeded=True).stdout == "0\n2\n4\n"


def test_a_set_of_tensors_has_one_order_wherever_they_are_in_memory(tmp_path):
    code = (
        "import sys, tensorflow as tf\n"
        "others = [tf.constant(0, name='other') for _ in range(int(sys.argv[1]))]\n"
        "for make in (tf.constant, tf.Variable):\n"
        "    print([value.name for value in {make(0.0, name='a%d' % number) for number in range(12)}])\n"
    )

    first, second = (run_source(code, tmp_path, count, seeded=True).stdout for count in ("0", "7"))

    assert first == second
