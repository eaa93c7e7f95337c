"""Exports a workload's graph to ONNX with symbolic dimensions and without its weights.

usage: export.py FOLDER GRAPH...

Each weight is left as external data in the file "weights", under its PyTorch name; prepare.py writes
that file. The results are in graphs/, so this is needed only to add a workload.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx_ir as ir
import torch
import workloads
from onnx_ir.passes import common
from workloads import WORKLOADS, Workload, build

PAGE = 4096
IMAGE = {0: "batch", 2: "height", 3: "width"}
BATCH = {0: "batch"}


@dataclass
class Graph:
    example: Callable[[], Workload]
    dtype: torch.dtype
    axes: list[dict[int, str]]  # the symbolic axes of each input
    outputs: list[str]


TOKENS = {0: "batch", 1: "sequence"}
CACHE = [f"present.{layer}.{part}" for layer in range(32) for part in ("key", "value")]
GRAPHS = {
    "resnet50": Graph(WORKLOADS["resnet50-b64"], torch.float32, [BATCH], ["logits"]),
    "fcn-resnet50": Graph(WORKLOADS["fcn-resnet50"], torch.float32, [{2: "height", 3: "width"}], ["classes"]),
    "bert-base": Graph(WORKLOADS["bert-base-b32"], torch.float32, [TOKENS, TOKENS], ["hidden"]),
    "whisper-small-encoder": Graph(WORKLOADS["whisper-small-encoder"], torch.float32, [{}], ["hidden"]),
    "llama2-7b": Graph(
        partial(workloads.llama2_7b, 3, 5),
        torch.float16,
        [{1: "sequence"}, {1: "total"}, {1: "sequence"}] + [{2: "past"}] * len(CACHE),
        ["logits", *CACHE],
    ),
    "sd15-unet": Graph(WORKLOADS["sd15-unet"], torch.float32, [IMAGE, {}, BATCH], ["noise"]),
    "sd21-unet": Graph(WORKLOADS["sd21-unet"], torch.float32, [IMAGE, {}, BATCH], ["noise"]),
    "sdxl-unet": Graph(WORKLOADS["sdxl-unet"], torch.float32, [IMAGE, {}, BATCH, BATCH, BATCH], ["noise"]),
    "sd3-transformer": Graph(WORKLOADS["sd3-transformer"], torch.float32, [BATCH] * 4, ["velocity"]),
    "sd-vae-decoder": Graph(
        WORKLOADS["sd-vae-decoder"], torch.float32, [{2: "height", 3: "width"}], ["image"]
    ),
}


def detach_weights(model: ir.Model, names: set[str]) -> None:
    offset = 0
    for name, value in model.graph.initializers.items():
        if name in names:
            tensor = value.const_value
            value.const_value = ir.ExternalTensor(
                "weights", offset, tensor.nbytes, tensor.dtype, shape=tensor.shape, name=name
            )
            offset += -(-tensor.nbytes // PAGE) * PAGE


def export(graph: Graph, path: Path) -> None:
    module, inputs = build(graph.example, "cuda" if torch.cuda.is_available() else "cpu", graph.dtype)
    axes = tuple(graph.axes)
    model = torch.onnx.export(
        module,
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=graph.outputs,
        dynamic_shapes=(axes,) if isinstance(module, workloads.Call) else axes,
        opset_version=18,
        optimize=False,
        verbose=False,
    ).model
    common.RemoveUnusedNodesPass()(model)
    common.ClearMetadataAndDocStringPass()(model)
    detach_weights(model, {name for name, _ in (*module.named_parameters(), *module.named_buffers())})
    proto = ir.to_proto(model)
    del proto.graph.value_info[:]
    path.write_bytes(proto.SerializeToString())


if __name__ == "__main__":
    for graph_name in sys.argv[2:]:
        export(GRAPHS[graph_name], Path(sys.argv[1]) / f"{graph_name}.onnx")
