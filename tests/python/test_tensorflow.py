"""Graphs frozen by TensorFlow (tests/models/freeze_tensorflow.py), against its own results.

As a script, it checks every graph in a folder: test_tensorflow.py FOLDER TARGET
"""

import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, drive, driver_output, run

import graphkiln

GRAPHS = ROOT / "tests" / "tensorflow"


def check_graph(path: Path, target: str) -> None:
    saved = np.load(path.with_suffix(".npz"))
    outputs = [key[2:] for key in saved if key.startswith("0 Identity")]
    program = graphkiln.parse_tf(path, output_names=outputs)
    program.compile(graphkiln.get_target(target))
    for number in range(2):
        feed = {name: saved[f"{number} {name}"] for name in program.get_parameter_names()}
        for name, got in zip(outputs, run(program, feed), strict=True):
            want = saved[f"{number} {name}"]
            np.testing.assert_allclose(got, want, 1e-3, 1e-4 * np.abs(want).max(), strict=True, err_msg=name)


@pytest.mark.parametrize("name", ["mobilenet", "resnet", "bert", "arrays", "math", "layers"])
def test_results_agree_at_two_shapes(name, target):
    check_graph(GRAPHS / f"{name}.pb", target)


def test_outputs_default_to_the_unread_nodes_and_sizes_can_be_pinned():
    program = graphkiln.parse_tf(
        GRAPHS / "bert.pb", is_nhwc=False, batch_size=3, map_input_dims={"x0": [3, 9], "x1": [3, 9]}
    )
    assert [shape.lens() for shape in program.get_output_shapes()] == [[3, 9, 16], [3, 16]]


def test_the_driver_takes_the_flag_or_the_extension(tmp_path):
    (tmp_path / "graph").symlink_to(GRAPHS / "resnet.pb")
    assert "{2, 5}" in driver_output("run", GRAPHS / "resnet.pb", "--cpu", "--batch", 2)
    assert "{1, 5}" in driver_output(
        "run", tmp_path / "graph", "--tf", "--cpu", "--input-dim", "@x0", 1, 9, 9, 3
    )
    assert "DepthwiseConv2dNative" in driver_output("tf").split()


def test_a_saved_model_gets_told_how_to_freeze(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01")
    for arguments in ([tmp_path], [tmp_path, "--tf"], [tmp_path / "saved_model.pb"]):
        done = drive("read", *arguments)
        assert done.returncode != 0
        assert "convert_variables_to_constants_v2" in done.stderr


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"<!DOCTYPE html>", "HTML page"),
        (lambda data: b"node { name: 'x' }", "not a frozen TensorFlow graph"),
        (lambda data: data.replace(b"\x04Relu", b"\x04Rulu").replace(b"\x04Mean", b"\x04Moan"), "Moan.*Rulu"),
    ],
)
def test_a_bad_file_is_named_as_what_it_is(tmp_path, damage, message):
    (path := tmp_path / "bad.pb").write_bytes(damage((GRAPHS / "resnet.pb").read_bytes()))
    with pytest.raises(graphkiln.Error, match=message):
        graphkiln.parse_tf(path)


def test_one_output_name_needs_no_list():
    assert graphkiln.parse_tf(GRAPHS / "bert.pb", output_names="Identity").get_output_names() == ["Identity"]


def test_wrong_names_are_refused():
    with pytest.raises(graphkiln.Error, match=r"no node.*logits"):
        graphkiln.parse_tf(GRAPHS / "resnet.pb", output_names=["logits"])
    with pytest.raises(graphkiln.InvalidInputError, match=r"image.*no such placeholder"):
        graphkiln.parse_tf(GRAPHS / "resnet.pb", map_input_dims={"image": [1, 8, 8, 3]})


if __name__ == "__main__":
    for graph in sorted(Path(sys.argv[1]).glob("*.pb")):
        check_graph(graph, sys.argv[2])
        print(graph.stem, "agrees")
