"""The command line, as a user meets it."""

import os
import re
import subprocess

import numpy as np
import pytest
from support import (
    CASES,
    DRIVER,
    OVERFLOWS,
    assert_refused,
    drive,
    driver_output,
    model_from_text,
    write_case,
)

SCALE = model_from_text("""
    scale (float[batch, 3] x, float[batch, 3] y) => (float[batch, 3] sum, float[batch, 3] product) {
        sum = Add(x, y)
        product = Mul(x, y)
    }""")
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def model(tmp_path):
    return write_case(tmp_path / "a folder's náme", SCALE) / "model.onnx"


def test_read_prints_the_graph(model, tmp_path):
    text = driver_output("read", model)
    assert re.search(r"@\d+ = add\(.*\) -> float_type, \{batch, 3\}", text)
    assert driver_output("read", model, "-o", tmp_path / "graph.txt") == ""
    assert (tmp_path / "graph.txt").read_text() == text


@pytest.mark.parametrize(
    "flags", ["--batch 5", "--dim-param @batch 5", "--input-dim @x 5 3 @y 5 3", "--input-dim @y 5 3"]
)
def test_sizes_are_pinned_before_or_after_the_model(model, flags):
    expected = "x: float_type, {5, 3}\ny: float_type, {5, 3}\n"
    assert driver_output("params", model, *flags.split()) == expected
    assert driver_output("params", *flags.split(), model) == expected


def test_run_names_its_target_and_fills_inputs(model):
    output = driver_output("run", model, "--fill1", "x", "--fill0", "y")
    assert re.match(r"Target: (cpu|gpu) ", output)
    assert "sum: float_type, {1, 3}\n    1, 1, 1\n" in output
    assert "product: float_type, {1, 3}\n    0, 0, 0\n" in output


def test_compile_reports_kernels_and_times(model):
    output = driver_output("compile", model, "--cpu", "--plan")
    assert re.search(r"Kernels: [12] in a run", output)
    assert all(stage in output for stage in ("import", "passes", "kernels", "device open", "weight load"))


def test_compiling_for_a_gpu_needs_none_and_is_cached(model, tmp_path):
    environment = os.environ | {"GRAPHKILN_CACHE": str(tmp_path / "cache")}
    flags = ["compile", model, "--gpu", "--arch", "sm_90a", "--dump-kernels", tmp_path / "new" / "kernels"]
    assert re.search(r"[1-9] compiled, 0 from the cache", driver_output(*flags, env=environment))
    assert {path.suffix for path in (tmp_path / "new" / "kernels").iterdir()} >= {".cu", ".cubin"}
    assert re.search(r" 0 compiled, [1-9] from the cache", driver_output(*flags, env=environment))


def test_perf_ends_with_the_rate_and_the_time(model, target):
    output = driver_output("perf", model, f"--{target}", "-n", "5", "--batch", "4")
    rate, time = re.search(r"Rate: (\S+) inferences/sec\nTotal time: (\S+)ms\n\Z", output).groups()
    assert float(rate) == pytest.approx(4000 / float(time), rel=1e-2)
    assert "Summary:" in output


def test_perf_lists_the_worst_loss_first():
    flags = [
        "perf",
        CASES / "kv_cache_empty_past",
        "--cpu",
        "-n",
        "3",
        "--peak-tflops",
        "1",
        "--peak-gbs",
        "100",
    ]

    def rows(*more):
        table = driver_output(*flags, *more).split("Summary:")[0]
        assert "Limits: 1000 GFLOP/s and 100 GB/s" in table
        return [
            (int(number), float(loss)) for number, loss in re.findall(r"(?m)^ +(\d+) .*% +(\S+)  ", table)
        ]

    losses = [loss for _, loss in rows()]
    assert len(losses) > 1
    assert losses == sorted(losses, reverse=True)
    assert [number for number, _ in rows("--in-order")] == list(range(len(losses)))


def test_verify_uses_the_reference_without_expected_outputs(model):
    assert "against ref" in driver_output("verify", model, "--cpu")


def test_verify_runs_every_data_set_and_allows_fewer_outputs(tmp_path):
    case = write_case(tmp_path, SCALE, ([X, X], [2 * X]), ([X[:1], X[1:]], [X[:1] + X[1:], X[:1] * X[1:]]))
    assert driver_output("verify", case, "--cpu").count("  ok ") == 3


@pytest.mark.parametrize(
    ("wrong", "phrase"),
    [
        (X * X * 1.01, "is above 0.001"),
        (np.where(X == 4, np.nan, X * X), "[1, 1] is 16, expected nan"),
        ((X * X).reshape(3, 2), "expected float_type, {3, 2}"),
        (np.zeros_like(X), "is above 0.001"),
    ],
)
def test_verify_fails_on_a_mismatch_in_any_set(tmp_path, wrong, phrase):
    done = drive("verify", write_case(tmp_path, SCALE, ([X, X], [2 * X, wrong]), ([X, X], [2 * X])), "--cpu")
    assert_refused(done, 1, "verification failed")
    assert "MISMATCH product" in done.stdout
    assert phrase in done.stdout


def test_verify_takes_tolerances(tmp_path):
    case = write_case(tmp_path, SCALE, ([X, X], [2 * X + np.float32(0.05)]))
    assert drive("verify", case, "--cpu").returncode == 1
    assert drive("verify", case, "--cpu", "--rms-tol", "0.1").returncode == 0
    assert drive("verify", case, "--cpu", "--rms-tol", "0.1", "--atol", "0.01").returncode == 1
    assert drive("verify", case, "--cpu", "--rms-tol", "0.1", "--atol", "0.1").returncode == 0
    assert drive("verify", case, "--cpu", "--rms-tol", "0.1", "--rtol", "1e-6").returncode == 1
    assert drive("verify", case, "--cpu", "--rms-tol", "0.1", "--rtol", "2").returncode == 0


def test_verify_names_the_node_that_overflows_and_calibration_mends_it(tmp_path):
    case = write_case(tmp_path, OVERFLOWS, ([np.full((4, 64), 100, np.float32)], []))
    done = drive("verify", case, "--cpu", "--fp16")
    assert done.returncode == 1
    assert re.search(r"make_(hidden|active).* overflowed.*384000.*--calibrate", done.stdout)
    assert "fp16 may have overflowed" in driver_output("run", case, "--cpu", "--fp16")
    assert "Note: " in driver_output("verify", case, "--cpu", "--fp16", "--calibrate")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--input-dim @z 1 3", "z"),
        ("--input-dim 1 3", "@NAME"),
        ("--input-dim @x 1 three", "three"),
        ("--input-dim @x -1 3", "-1"),
        ("--input-dim @x 1", "x"),
        ("--dim-param @batch 1 2", "one size"),
        ("--batch 0", "--batch"),
        ("--fill1 z", "the model takes"),
        ("--cpu --ref", "excludes"),
        ("--fp16 --bf16", "excludes"),
        ("--calibrate", "--fp16"),
        ("--cpu --dump-kernels out", "need --gpu"),
        ("--fast", "--fast"),
    ],
)
def test_bad_flags_are_explained(model, flags, phrase):
    assert_refused(drive("run", model, *flags.split()), 2, phrase)


def test_bad_commands_are_explained():
    assert_refused(drive(), 2, "expected a command")
    assert_refused(drive("bake", "model.onnx"), 2, "bake", "verify")
    assert_refused(drive("run"), 2, "name a model")


@pytest.mark.parametrize(
    ("inputs", "phrases"),
    [
        ([X.astype(np.float64), X], ["test_data_set_0", 'input "x"', "float_type", "double_type"]),
        ([X, X[:1]], ['input "y"', "batch = 2", "{1, 3}"]),
        ([X], ["expected 2 inputs, but got 1"]),
    ],
)
def test_bad_test_data_is_explained(tmp_path, inputs, phrases):
    assert_refused(drive("run", write_case(tmp_path, SCALE, (inputs, [])), "--cpu"), 2, *phrases)


def test_missing_damaged_and_unsupported_models_are_told_apart(tmp_path):
    assert_refused(drive("run", tmp_path / "absent.onnx"), 3, "absent.onnx")
    assert_refused(drive("run", tmp_path), 3, "no model.onnx")
    (tmp_path / "cut.onnx").write_bytes(SCALE.SerializeToString()[:40])
    assert_refused(drive("run", tmp_path / "cut.onnx"), 4, "cut.onnx")
    unknown = model_from_text("g (float[1] x) => (float[1] y) { y = Glaze(x) }")
    assert_refused(drive("run", write_case(tmp_path / "unknown", unknown)), 5, "Glaze")


def test_damage_anywhere_in_a_model_never_crashes(tmp_path):
    intact = (CASES / "dyn_shape_gather_concat_reshape" / "model.onnx").read_bytes()
    random = np.random.default_rng(0)
    for _ in range(100):
        damaged = bytearray(intact)
        damaged[random.integers(len(damaged))] = random.integers(256)
        (path := tmp_path / "model.onnx").write_bytes(damaged)
        done = drive("run", path, "--cpu", errors="replace")
        assert done.returncode in (0, 2, 3, 4, 5, 8), done.stderr


def test_asking_for_an_absent_gpu_says_what_is_missing(model, no_gpu):
    assert_refused(drive("run", model, "--gpu"), 6, "gpu target cannot run here")


def test_a_full_disk_is_an_error_and_a_closed_pipe_is_not(model):
    with open("/dev/full", "w") as full:
        assert subprocess.run([DRIVER, "read", model], stdout=full, stderr=subprocess.DEVNULL).returncode == 3
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([DRIVER, "read", model], stdout=writer).returncode == 0
    os.close(writer)
