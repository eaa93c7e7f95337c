"""ONNX's own node tests, through graphkiln.backend."""

import os
import re
import subprocess
import sys

import node_tests
import numpy as np
import onnx
import pytest
from support import ROOT, model_from_text

import graphkiln
from graphkiln import backend

DEVICES = {"ref": "REF", "cpu": "CPU", "gpu": "CUDA"}


def test_all_that_are_not_excluded_pass(target):
    # In processes of their own, since a process that has opened a GPU cannot fork.
    line = [sys.executable, node_tests.__file__, "--device", DEVICES[target]]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(line, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    passed, total = map(int, re.search(r"(\d+) of (\d+) pass", done.stdout).groups())
    assert passed >= 0.95 * total


def test_the_operator_page_lists_every_operator_and_exclusion():
    page = (ROOT / "docs" / "operators.md").read_text()
    names = [name.rpartition(".")[2] for name in graphkiln.get_onnx_operators()]
    assert [name for name in names if not re.search(rf"\b{name}\b", page)] == []
    assert all(reason in page for reason in node_tests.EXCLUSIONS.values())


def test_inputs_come_by_position_or_name_and_outputs_have_names():
    prepared = backend.prepare(
        model_from_text("g (float[n] a, float[n] b) => (float[n] c) { c = Sub(a, b) }")
    )
    a, b = np.float32([5, 7]), np.float32([1, 2])
    assert prepared.run([a, b])[0].tolist() == prepared.run({"b": b, "a": a})["c"].tolist() == [4, 5]
    for wrong in ([a], {"a": a}, {"a": a, "b": b, "d": b}):
        with pytest.raises(graphkiln.InvalidInputError):
            prepared.run(wrong)


def test_an_input_of_unknown_rank_takes_any():
    prepared = backend.prepare(model_from_text("g (float[] x) => (int64[] y) { y = Shape(x) }"))
    for shape in [(2,), (3, 4), ()]:
        assert tuple(prepared.run(np.zeros(shape, np.float32))[0]) == shape


def test_one_node_runs_with_a_blank_input():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert backend.run_node(node, [np.float32([-3, 3]), np.float32(1)])[0].tolist() == [-3, 1]


def test_devices():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")
