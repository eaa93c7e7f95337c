"""Exports of models whose Python code a trace cannot follow."""

import numpy as np
import pytest
import torch
from support import compiled, run

from graphkiln.pipelines import _export


def test_code_that_reads_a_size_is_exported_another_way(tmp_path, capfd):
    def call(layer, inputs):
        return {"y": layer(inputs["x"]).sum(0) / len(inputs["x"].unbind(1)[0])}

    layer = torch.nn.Linear(3, 2).requires_grad_(False)
    examples = [{"x": torch.ones(rows, 3)} for rows in (2, 4)]
    recipe = _export.Recipe(layer, call, examples, {"x": {0: "rows"}})
    _export.save(_export.export(recipe, "mean"), tmp_path / "model.onnx")
    out, err = capfd.readouterr()
    assert (out, "using torch.export" in err) == ("", True)

    x = torch.randn(7, 3)
    (got,) = run(compiled(tmp_path / "model.onnx", "cpu"), {"x": x.numpy()})
    assert got == pytest.approx(np.asarray(layer(x).mean(0)), abs=1e-5)
