import pytest

from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.npu_options import Setting, check_combination, check_setting, parse_setting


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("hcom_parallel", "True", Setting("b", True)),
        ("iterations_per_loop", "10", Setting("i", 10)),
        ("aoe_mode", "2", Setting("s", "2")),
        ("jit_compile", "false", Setting("s", "false")),
        ("dump_step", "0|5-10", Setting("s", "0|5-10")),
        ("input_shape", "x:-1,28;y:-1", Setting("s", "x:-1,28;y:-1")),
        ("aicore_num", "8", Setting("s", "8")),
        ("quant_dumpable", "1", Setting("s", "1")),
        ("compile_dynamic_mode", "1", Setting("b", True)),
        ("precision_mode_v2", "mixed_hif8", Setting("s", "mixed_hif8")),
        ("local_device_list", "8,9", Setting("s", "8,9")),
        ("of_a_later_adapter", "3", Setting("i", 3)),
    ],
)
def test_a_value_goes_to_the_field_that_the_adapter_reads(key, text, expected):
    assert parse_setting(key, text) == expected


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("hcom_parallel", "maybe"),
        ("iterations_per_loop", "0"),
        ("iterations_per_loop", "9" * 30),
        ("precision_mode", "fp16"),
        ("dump_step", "10-5"),
        ("dump_path", "obs://bucket/dump"),
        ("profiling_options", "[1]"),
        ("dynamic_dims", "8;x"),
        ("dynamic_dims", "8, 8;16, 16"),
        ("dynamic_dims", "-1;8"),
        ("input_shape", "x:-1, 28"),
        ("input_shape", "x:-1;rate:"),
        ("aoe_mode", "mdat"),
    ],
)
def test_an_illegal_value_is_refused(key, text):
    with pytest.raises(NpumigrateError, match=f"{key} must be"):
        parse_setting(key, text)


def test_a_wrong_field_or_missing_folder_is_fatal_and_an_unknown_key_is_not():
    assert check_setting("jit_compile", Setting("b", True)).fatal
    assert check_setting("dump_path", Setting("s", "dump", is_folder=False)).fatal
    assert check_setting("dump_path", Setting("s", "dump")) is None
    assert not check_setting("precison_mode", Setting("s", "force_fp16")).fatal


@pytest.mark.parametrize(
    ("values", "problems"),
    [
        ({"precision_mode": "force_fp16", "precision_mode_v2": "fp16"}, 1),
        ({"modify_mixlist": "list.json", "precision_mode": "force_fp16"}, 1),
        ({"modify_mixlist": "list.json", "precision_mode": "allow_mix_precision"}, 0),
        ({"modify_mixlist": "list.json", "precision_mode": None}, 0),
        ({"enable_dump": True}, 1),
        ({"enable_dump": False}, 0),
        ({"enable_dump": True, "enable_dump_debug": True, "dump_path": "dump"}, 1),
        ({"mix_compile_mode": True, "iterations_per_loop": 10}, 1),
        ({"mix_compile_mode": True, "iterations_per_loop": 1}, 0),
        ({"input_shape": "x:-1", "dynamic_dims": "1;2"}, 1),
        ({"input_shape": "x:-1", "dynamic_dims": "1;2", "dynamic_node_type": 0}, 0),
    ],
)
def test_combinations(values, problems):
    assert len(check_combination(values)) == problems
