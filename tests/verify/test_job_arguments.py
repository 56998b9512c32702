"""Which version of a script gets --data_url and --train_url."""

import pytest

from npumigrate.engine.files import migrate_file
from npumigrate.settings import Settings
from npumigrate.verify.job_arguments import JOB_URLS, job_arguments
from npumigrate.verify.versions import find_versions

MADE_UP_DATA_URL = f"--data_url={JOB_URLS['data_url']}"
READS_DATA_URL = "parser.add_argument('--data_url')\nprint(parser.parse_args().data_url)"


def arguments_for(script, original, *args):
    versions = find_versions(script, original, Settings(), switches=())
    return job_arguments(versions, args, script.parent, JOB_URLS)


@pytest.mark.parametrize(
    ("in_original", "in_migrated", "expected"),
    [
        ("", READS_DATA_URL, (MADE_UP_DATA_URL,)),
        ("# There is no data_url yet.", READS_DATA_URL, (MADE_UP_DATA_URL,)),
        ("", READS_DATA_URL + "  # data_url is like obs://bucket/data", (MADE_UP_DATA_URL,)),
        ("", "# Read data_url here.", ()),
        ("", "data_url = 'obs://bucket/data'", ()),
        ("parser.add_argument('--data_url')", READS_DATA_URL, ()),
    ],
)
def test_a_url_is_made_up_only_for_an_argument_that_the_migration_added(project, in_original, in_migrated, expected):
    original = project.add("original.py", None, ("import os", f"import os\n{in_original}"))
    script = project.add_migrated(("import os", f"import os\n{in_migrated}"))

    arguments = arguments_for(script, original)

    assert (arguments.reference, arguments.migrated) == ((), expected)


@pytest.mark.parametrize("edited", [False, True])
def test_without_an_original_the_staging_block_says_which_arguments_are_new(project, edited):
    project.copy(project.fixtures.parent / "lenet")
    script = project.folder / "Train.py"
    migrated = migrate_file(script, Settings()).migrated
    end = b"# npumigrate: end"
    script.write_bytes(migrated.replace(end, b"print('staged')\n" + end) if edited else migrated)

    arguments = arguments_for(script, None, "--train_url", "obs://bucket/out")

    assert arguments.migrated == ("--train_url", "obs://bucket/out", MADE_UP_DATA_URL)


@pytest.mark.parametrize(("args", "is_a_job"), [((), False), (("--data_dir=here",), True)])
def test_no_job_is_made_up_if_it_would_move_the_data(project, args, is_a_job):
    option = "tf.flags.DEFINE_string('data_dir', '', '')\nnp.load(os.path.join(tf.flags.FLAGS.data_dir, 'mnist/a.npy'))"
    script = project.add("original.py", None, ("features = ", f"{option}\nfeatures = "))

    assert (MADE_UP_DATA_URL in arguments_for(script, None, *args).migrated) == is_a_job
