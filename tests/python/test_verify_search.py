"""`verify`'s ways to find where a mismatch starts."""

import re

import numpy as np
import pytest
from support import CASES, OVERFLOWS, assert_refused, drive, driver_output, write_case

MODES = ["--per-instruction", "--reduce", "--bisect"]


@pytest.mark.parametrize("mode", [*MODES, "-i", "-r", "-b"])
def test_a_search_names_the_node_where_results_part(tmp_path, mode):
    case = write_case(tmp_path, OVERFLOWS, ([np.full((4, 64), 100, np.float32)], []))
    assert "Verification passed" in driver_output("verify", case, "--cpu", mode)
    done = drive("verify", case, "--cpu", "--fp16", mode)
    assert_refused(done, 1, "verification failed")
    assert re.search(r"Failure starts at node make_y: @\d+ = ", done.stdout), done.stdout


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "case",
    [
        "contrib_attention_skiplayernorm_gelu",
        "dyn_shape_gather_concat_reshape",
        "kv_cache_empty_past",
        "loop_int64max_nested_if",
        "nms_fewer_than_limit",
        "outputs_alias_input_initializer_twice",
    ],
)
def test_a_search_finds_nothing_in_a_right_program(case, mode):
    output = driver_output("verify", CASES / case, "--cpu", mode)
    assert "  ok @" in output
    assert "MISMATCH" not in output


def test_instructions_have_the_numbers_that_read_prints():
    case = CASES / "contrib_attention_skiplayernorm_gelu"
    listing = driver_output("read", case)
    numbers = re.findall(r"ok (@\d+) = matmul ", driver_output("verify", case, "--cpu", "-i"))
    assert numbers
    assert set(numbers) == set(re.findall(r"(?m)^(@\d+) = dot", listing))


def test_bisecting_takes_few_steps_and_obeys_the_tolerance():
    flags = ["verify", CASES / "contrib_attention_skiplayernorm_gelu", "--cpu", "--bf16", "--rms-tol", "1e-5"]
    bisected, reduced = drive(*flags, "--bisect"), drive(*flags, "--reduce")
    assert bisected.returncode == reduced.returncode == 1
    assert bisected.stdout.count(" at node ") < reduced.stdout.count(" at node ") / 2
    assert_refused(drive(*flags, "-b", "-r"), 2, "excludes")
