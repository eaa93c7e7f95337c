"""graphkiln as an execution provider of ONNX Runtime.

options = onnxruntime.SessionOptions()
graphkiln.ort.add_provider(options, target="gpu", precision="fp16")
session = onnxruntime.InferenceSession("model.onnx", options)
"""

from ._ort import PROVIDER_NAME, add_provider, library_path

__all__ = ["PROVIDER_NAME", "add_provider", "library_path"]
