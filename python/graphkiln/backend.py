"""ONNX's standard backend interface, on the compiled targets. It needs the onnx package.

    outputs = graphkiln.backend.prepare(onnx.load("model.onnx"), "CUDA").run([image])

A sequence is passed and returned as a list of arrays, and an empty optional as None.
"""

from ._backend import Backend, PreparedModel, is_compatible, prepare, run_model, run_node, supports_device

__all__ = ["Backend", "PreparedModel", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]
