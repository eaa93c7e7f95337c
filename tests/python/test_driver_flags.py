"""The flags that the command line shares with MIGraphX's, its help and its progress line."""

import contextlib
import json
import os
import pty
import re
import shlex
import subprocess

import numpy as np
import onnx
import pytest
from support import DRIVER, ROOT, assert_refused, drive, driver_output, model_from_text, write_case

import graphkiln

COMMANDS = [
    "read",
    "params",
    "compile",
    "run",
    "time",
    "perf",
    "verify",
    "trace",
    "roctx",
    "op",
    "onnx",
    "tf",
]
CHAIN = model_from_text("""
    chain (float[batch, 3] x) => (float[batch, 3] y) {
        negated = Neg(x)
        doubled = Add(negated, negated)
        y = Abs(doubled)
    }""")
TRANSPOSE = model_from_text("g (float[2, 3] x) => (float[3, 2] y) { y = Transpose(x) }")


@pytest.fixture
def model(tmp_path):
    return write_case(tmp_path / "chain", CHAIN) / "model.onnx"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_whose_flags_exist(command):
    flags, examples = re.split(r"Examples?:\n", driver_output(command, "--help"))
    words = shlex.split(examples)
    assert words[:2] == ["graphkiln", "trace" if command == "roctx" else command]
    assert [word for word in words if word.startswith("-") and word not in flags] == []


def test_the_manual_has_every_flag():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    flags = {flag for name in COMMANDS for flag in re.findall(r"--[\w-]+", driver_output(name, "--help"))}
    assert [flag for flag in sorted(flags) if flag not in manual] == []


def test_operators_are_listed():
    assert {"dot", "convolution", "multibroadcast"} <= set(driver_output("op", "--list").split())
    name, attributes = driver_output("op", "convolution").split(":\n")
    assert (name, json.loads(attributes)["group"]) == ("convolution", 1)
    assert_refused(drive("op", "glaze"), 2, "glaze")
    assert driver_output("onnx", "--list").split() == graphkiln.get_onnx_operators()
    assert "FusedBatchNormV3" in driver_output("tf", "-l").split()


def test_the_format_can_be_named(model, tmp_path):
    renamed = model.rename(tmp_path / "model.pb")
    assert driver_output("params", renamed, "--onnx") == "x: float_type, {batch, 3}\n"
    assert drive("params", renamed, "--tf").returncode == 4
    graph = ROOT / "tests" / "tensorflow" / "resnet.pb"
    assert driver_output("params", graph, "--nhwc") == driver_output("params", graph, "--nchw")
    flags = ["--output-names", "x0", "--dyn-input-dim", "@x0", "[{min:1,max:4},9,9,3]"]
    assert "x0: float_type, {4, 9, 9, 3}" in driver_output("run", graph, "--cpu", *flags)


@pytest.mark.parametrize(("count", "values"), [(1, "2, 2, 2"), (2, "-2, -2, -2"), (3, "-1, -1, -1")])
def test_trim_drops_instructions_from_the_end(model, count, values):
    assert f"    {values}\n" in driver_output("run", model, "--cpu", "--fill1", "x", "--trim", count)


def test_unknown_operators_can_be_read_but_not_run(tmp_path):
    unknown = model_from_text("g (float[2] x) => (float[2] y) { glazed = Glaze(x)\n y = Neg(glazed) }")
    case = write_case(tmp_path, unknown)
    text = driver_output("read", case, "--skip-unknown-operators")
    assert re.search(r"Glaze.*\n.*neg", text)
    for target in ("--ref", "--cpu"):
        assert_refused(drive("run", case, target, "--skip-unknown-operators"), 5, "Glaze")
    assert "Glaze" in str(graphkiln.parse_onnx(case / "model.onnx", skip_unknown_operators=True))


@pytest.mark.parametrize(
    ("flags", "batch"),
    [
        ('--dyn-input-dim @x "[{min:1, max:8, optimals:[4]}, 3]"', 4),
        ('--dyn-input-dim @x "[{min:1,max:8},{min:3,max:3}]"', 8),
        ('--dyn-input-dim @x "[{min:1,max:8},3]" --batch 2', 2),
        ('--dyn-input-dim @x "[{min:1,max:8},3]" --input-dim @x 6 3', 6),
        ('--default-dyn-dim "{min:1, max:7}"', 7),
        ('--dim-param @batch "{min:2, max:5}"', 5),
    ],
)
def test_a_range_leaves_a_dimension_open_and_chooses_the_size_to_run_at(model, tmp_path, flags, batch):
    words = shlex.split(flags)
    assert driver_output("params", *words, model) == "x: float_type, {batch, 3}\n"
    assert f"y: float_type, {{{batch}, 3}}" in driver_output("run", model, "--cpu", *words)
    driver_output("read", model, "-o", tmp_path / "saved")
    assert f"y: float_type, {{{batch}, 3}}" in driver_output("run", tmp_path / "saved", "--cpu", *words)


def test_sizes_that_do_not_fit_a_saved_program_are_explained(model, tmp_path):
    driver_output("read", model, "-o", tmp_path / "saved")
    assert_refused(drive("run", tmp_path / "saved", "--dim-param", "@length", 2), 2, '"length"')
    assert_refused(drive("run", tmp_path / "saved", "--dyn-input-dim", "@x", "[2]"), 2, "{batch, 3}")


def test_an_input_is_loaded_from_an_onnx_tensor(model, tmp_path):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    onnx.save_tensor(onnx.numpy_helper.from_array(x), tmp_path / "x.pb")
    assert "0, 2, 4, 6, 8, 10" in driver_output("run", "--cpu", "--load-arg", "@x", tmp_path / "x.pb", model)
    assert_refused(drive("run", model, "--load-arg", "@z", tmp_path / "x.pb"), 2, '"z"')
    assert_refused(drive("run", model, "--load-arg", "@x", tmp_path / "absent.pb"), 3, "absent.pb")


def test_an_input_is_loaded_from_a_saved_argument(model, tmp_path):
    graphkiln.argument.save(graphkiln.argument(np.full((1, 3), 4, np.float32)), tmp_path / "x")
    assert "8, 8, 8" in driver_output("run", model, "--cpu", "--load-arg", "@x", tmp_path / "x")


@pytest.mark.parametrize(
    ("name", "writing", "reading"),
    [
        ("model.mxr", [], []),
        ("model.json", [], []),
        ("saved.onnx", ["--binary"], []),
        ("saved", ["--binary"], ["--migraphx"]),
        ("saved", ["--json"], ["--migraphx-json"]),
    ],
)
def test_a_compiled_program_is_saved_and_runs_at_any_size(model, tmp_path, name, writing, reading, target):
    driver_output("compile", model, f"--{target}", "-o", tmp_path / name, *writing)
    assert (tmp_path / name).read_bytes().startswith(b"{") == ("json" in name or "--json" in writing)
    output = driver_output("run", tmp_path / name, *reading, "--batch", 2, "--fill1", "x")
    assert output.startswith(f"Target: {target}")
    assert "y: float_type, {2, 3}\n    2, 2, 2, 2, 2, 2\n" in output
    assert "recompiled" not in output
    assert graphkiln.load(tmp_path / name).is_compiled()


def test_a_program_saved_for_another_target_says_that_it_is_recompiled(model, tmp_path):
    driver_output("compile", model, "--ref", "-o", tmp_path / "model.mxr")
    assert "recompiled for cpu" in driver_output("verify", tmp_path / "model.mxr", "--cpu")


@pytest.mark.parametrize(
    ("flag", "phrase"),
    [
        ("--text", "= transpose[permutation={1, 0}](x) -> float_type, {3, 2}"),
        ("--graphviz", "digraph"),
        ("--cpp", "make_program"),
        ("--py", "add_instruction"),
    ],
)
def test_a_program_is_written_in_each_text_form(tmp_path, flag, phrase):
    case = write_case(tmp_path, TRANSPOSE)
    text = driver_output("read", case, flag)
    assert phrase in text
    assert "permutation" in text
    driver_output("compile", case, "--ref", flag, "-o", tmp_path / "out")
    assert (tmp_path / "out").read_text() == text


def test_the_python_form_builds_the_program_again(tmp_path):
    scope = {}
    exec(driver_output("read", write_case(tmp_path, TRANSPOSE), "--py"), scope)
    scope["p"].compile(graphkiln.get_target("ref"))
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_array_equal(scope["p"].run({"x": x})[0], x.T)


def test_a_program_is_drawn_briefly_or_for_netron(tmp_path):
    case = write_case(tmp_path, TRANSPOSE)
    brief = driver_output("read", case, "-g", "--brief")
    assert "transpose" in brief
    assert "permutation" not in brief
    driver_output("read", case, "--netron", "-o", tmp_path / "view.onnx")
    assert "transpose" in [node.op_type for node in onnx.load(tmp_path / "view.onnx").graph.node]


def test_a_program_on_stdout_is_kept_apart_from_the_report(model):
    done = subprocess.run([DRIVER, "compile", model, "--cpu", "--binary"], capture_output=True, check=True)
    assert done.stderr.startswith(b"Target: cpu")
    assert graphkiln.load_buffer(done.stdout).get_parameter_names() == ["x"]


def test_the_model_is_never_overwritten(model):
    before = model.read_bytes()
    for command in ("read", "compile", "trace"):
        assert_refused(drive(command, model.parent, "-o", model), 2, "overwrite")
    assert model.read_bytes() == before


def test_passes_are_applied_by_either_name(tmp_path):
    spelled_out = model_from_text("""
        g (float[2, 8] x) => (float[2, 8] y) <int64[1] last = {1}> {
            e = Exp(x)
            sum = ReduceSum(e, last)
            y = Div(e, sum)
        }""")
    case = write_case(tmp_path, spelled_out)
    plain = driver_output("read", case)
    assert "softmax" not in plain
    assert "softmax" in driver_output("read", case, "--optimize")
    assert "softmax" in driver_output("read", case, "--apply-pass", "recognize_composites")
    assert "softmax" in driver_output("read", "-p", "simplify_algebra", "-p", "optimize_module", case)
    implied = drive("read", case, "-p", "dead_code_elimination")
    assert (implied.returncode, implied.stdout) == (0, plain)
    assert "changes nothing" in implied.stderr


@pytest.mark.parametrize(
    "flag", ["--disable-fast-math", "--exhaustive-tune", "--enable-offload-copy", "--bf16"]
)
def test_compile_options_keep_results_right(model, flag, target):
    assert "Verification passed" in driver_output("verify", model, f"--{target}", flag)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--trim 99", "leaves nothing"),
        ("--apply-pass glaze", "fold_into_weights"),
        ("--dyn-input-dim @x [{min:4,max:2},3]", "{min:A"),
        ("--dyn-input-dim @x [[", "{min:A"),
        ("--dyn-input-dim @z [1,3]", '"z"'),
        ("--dim-param @length {min:1,max:2}", '"length"'),
        ("--default-dyn-dim {min:1}", "{min:A"),
        ("--load-arg @x", "one file"),
        ("--output-names y", "TensorFlow"),
    ],
)
def test_bad_flags_are_explained(model, flags, phrase):
    assert_refused(drive("run", model, *flags.split()), 2, phrase)


def test_a_terminal_shows_progress_and_is_left_clean(model):
    # Warming up lasts longer than the wait before progress is shown.
    screen, terminal = pty.openpty()
    line = [DRIVER, "time", model, "--cpu", "-n", "20"]
    with subprocess.Popen(line, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert re.search(rb"\r\x1b\[KWarming up \([\d.]+s\)", shown)
    left = [row.split(b"\r\x1b[K")[-1] for row in shown.split(b"\r\n")]
    assert not any(b"Warming up" in row for row in left)
    assert left[-2].startswith(b"Total time: ")
