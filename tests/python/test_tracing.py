"""Watching a run: callbacks, environment variables, trace files, profilers' ranges and `perf`."""

import itertools
import json
import os
import re
import subprocess

import numpy as np
import onnx
import pytest
from support import (
    CASES,
    assert_refused,
    compiled,
    drive,
    driver_output,
    model_from_text,
    run,
    with_node_names,
    write_case,
)

import graphkiln

LAYERS = with_node_names(
    model_from_text("""
    layers (float[batch, 2, 4, 4] x) => (float[batch, 2, 4, 4] y)
    <float[2, 2, 1, 1] w = {1, 2, -3, 4}, float[2] scale = {2, 3}, float[2] shift = {0.5, -1},
     float[2] mean = {1, 0}, float[2] variance = {4, 1}> {
        convolved = Conv(x, w)
        normal = BatchNormalization(convolved, scale, shift, mean, variance)
        active = Relu(normal)
        top = ReduceMax<keepdims = 1>(active)
        gap = Sub(active, top)
        y = Exp(gap)
    }""")
)
X = np.linspace(-1, 1, 96, dtype=np.float32).reshape(3, 2, 4, 4)
RECIPROCAL = with_node_names(model_from_text("g (float[12] x) => (float[12] y) { y = Reciprocal(x) }"))
KINDS = np.array([0, np.inf, np.nan, 1, 1, 0.5, 0.25, 1, 1, 1, 1, -1], np.float32)


@pytest.fixture
def layers(tmp_path):
    return write_case(tmp_path / "layers", LAYERS, ([X], []))


def test_run_trace_shows_each_result_and_changes_none(target):
    program = compiled(LAYERS, target)
    (expected,) = run(program, {"x": X})
    seen = []
    (result,) = program.run_trace({"x": X}, seen.append)
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(np.ravel(seen[-1].get_result()), expected.ravel())
    indices = [info.get_index() for info in seen]
    assert len(seen) > 1
    assert indices == sorted(indices)
    assert "exp" in seen[-1].get_name()
    count = len(seen)
    np.testing.assert_array_equal(run(program, {"x": X})[0], expected)
    assert len(seen) == count


def test_kernels_name_every_node_even_those_folded_away(target):
    seen = []
    compiled(LAYERS, target).run_trace({"x": X}, seen.append)
    nodes = [set(info.get_nodes()) for info in seen]
    assert set().union(*nodes) == {node.name for node in LAYERS.graph.node}
    if target != "ref":
        assert {"make_convolved", "make_normal", "make_active"} in nodes


def test_a_saved_program_still_names_the_nodes_folded_away():
    seen = []
    graphkiln.load_buffer(graphkiln.save_buffer(compiled(LAYERS, "cpu"))).run_trace({"x": X}, seen.append)
    assert {"make_convolved", "make_normal", "make_active"} in [set(info.get_nodes()) for info in seen]


def test_what_a_callback_raises_ends_the_run_and_spoils_nothing(target):
    program = compiled(LAYERS, target)
    (expected,) = run(program, {"x": X})
    with pytest.raises(ZeroDivisionError):
        program.run_trace({"x": X}, lambda info: 1 / 0)
    with pytest.raises(graphkiln.InvalidInputError, match="a function"):
        program.run_trace({"x": X}, None)
    np.testing.assert_array_equal(run(program, {"x": X})[0], expected)


@pytest.mark.parametrize("case", ["loop_int64max_nested_if", "nms_fewer_than_limit", "kv_cache_empty_past"])
def test_traced_runs_of_several_stages_are_right(case, target):
    environment = os.environ | {"GRAPHKILN_TRACE_EVAL": "2"}
    output = driver_output("verify", CASES / case, f"--{target}", env=environment)
    assert output.count("Run instruction: ") == output.count("\nTime: ") > 1
    assert "Verification passed" in output


@pytest.mark.parametrize("variable", ["GRAPHKILN_TRACE_EVAL", "MIGRAPHX_TRACE_EVAL"])
def test_trace_eval_has_three_levels(tmp_path, variable, target):
    case = write_case(tmp_path, RECIPROCAL, ([KINDS], []))

    def traced(level):
        return driver_output("run", case, f"--{target}", env=os.environ | {variable: level})

    assert "Run instruction" not in traced("0")
    first = traced("1")
    assert re.search(r'Run instruction: @\d+ = .* -> float_type, \{12\}.*"make_y"\nTime: [\d.]+ms\n', first)
    assert "Output" not in first
    second = traced("2")
    assert "Output has normal, zero, inf, nan\n" in second
    assert re.search(r"Output: inf, 0, -?nan, 1, 1, \.\.\., 1, 1, 1, 1, -1\n", second)
    assert "Min value: -1, Max value: 4, Mean: 1.1, StdDev: 1.22" in second
    assert ", 1, 1, 2, 4, 1, 1, 1, 1, -1\n" in traced("3")


def test_a_wrong_trace_level_is_explained(layers):
    done = drive("run", layers, "--cpu", env=os.environ | {"MIGRAPHX_TRACE_EVAL": "yes"})
    assert_refused(done, 2, "MIGRAPHX_TRACE_EVAL", "from 0 to 3")


def read_events(path):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]


@pytest.mark.parametrize("command", ["trace", "roctx"])
def test_the_trace_file_and_the_table_agree(layers, tmp_path, command, target):
    output = driver_output(command, layers, f"--{target}", "-n", 3, "-o", tmp_path / "trace.json")
    events = read_events(tmp_path / "trace.json")
    assert {event["args"]["run"] for event in events} == {0, 1, 2}
    assert {"make_convolved", "make_y"} <= {node for event in events for node in event["args"]["nodes"]}
    for earlier, later in itertools.pairwise(events):
        assert earlier["ts"] <= earlier["ts"] + earlier["dur"] <= later["ts"] + 1e-3

    rows = re.findall(r"(?m)^ +(\d+) +(\S+) +(\S+) +(\S+) +(\S+)%  (.*)$", output)
    assert {row[-1] for row in rows} == {event["name"] for event in events}
    everything = sum(event["dur"] for event in events) / 1e3
    for count, total, least, most, share, name in rows:
        times = [event["dur"] / 1e3 for event in events if event["name"] == name]
        assert int(count) == len(times)
        figures = [float(total), float(least), float(most)]
        assert figures == pytest.approx([sum(times), min(times), max(times)], abs=1e-5)
        assert float(share) == pytest.approx(100 * sum(times) / everything, abs=0.06)


def test_names_stay_text_in_a_trace_file(tmp_path):
    model = onnx.ModelProto()
    model.CopyFrom(RECIPROCAL)
    model.graph.node[0].name = 'a "b"\\\n\x1b[2J é'
    driver_output("trace", write_case(tmp_path, model), "--cpu", "-o", tmp_path / "trace.json")
    assert read_events(tmp_path / "trace.json")[0]["args"]["nodes"] == [model.graph.node[0].name]
    assert "\x1b" not in driver_output("run", tmp_path, env=os.environ | {"GRAPHKILN_TRACE_EVAL": "1"})
    assert_refused(drive("trace", tmp_path, "--cpu", "-o", tmp_path / "absent" / "trace.json"), 3, "absent")


@pytest.mark.parametrize(("prefix", "file"), [("nvtx", "libnvtx3interop.so.1"), ("roctx", "libroctx64.so.4")])
def test_each_instruction_is_in_a_range_for_profilers(layers, tmp_path, prefix, file):
    (tmp_path / "ranges.c").write_text(f"""
        #include <stdio.h>
        int {prefix}RangePushA(const char* text) {{ return printf("push %s\\n", text); }}
        int {prefix}RangePop(void) {{ return puts("pop"); }}""")
    subprocess.run(["cc", "-shared", "-fPIC", tmp_path / "ranges.c", "-o", tmp_path / file], check=True)
    if os.path.exists("/opt/rocm"):
        pytest.skip("ROCm's own rocTX would be used")
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert "push" not in driver_output("run", layers, "--cpu", env=environment)
    for output in (
        driver_output("roctx", layers, "--cpu", env=environment),
        driver_output("run", layers, "--cpu", env=environment | {"GRAPHKILN_TRACE_RANGES": "1"}),
    ):
        kernels = int(re.search(r"Kernels: (\d+)", output)[1])
        assert re.findall(r"push @(\d+) = .*\npop\n", output) == [str(i) for i in range(kernels)]


def test_perf_lists_each_instruction_and_sums_by_operator(layers, target):
    flags = [f"--{target}", "-n", 3, "--peak-tflops", 1, "--peak-gbs", 100]
    listing, summary = driver_output("perf", layers, *flags, "--detailed").split("Summary:")
    assert "make_normal" in listing
    assert re.search(r"(?m)^ +1 .*  conv$", summary)
    assert "Batch size: 3\n" in summary
    assert "make_normal" not in driver_output("perf", layers, *flags)
    assert "make_normal" in driver_output("perf", layers, f"--{target}", "--iterations", 2, *flags[3:], "-d")
    assert "Summary:" not in driver_output("time", layers, f"--{target}", "-n", 3, "--enable-offload-copy")
