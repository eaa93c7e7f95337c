"""Compares the hub's Piper and Kokoro files with ONNX Runtime, at two lengths on one compile.

usage: check_speech.py [TARGET]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

sys.path.append(str(Path(__file__).parents[1] / "python"))
from support import compiled, oracle, relative_rms, run

PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
KOKORO = ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
SPECTRUM_NODE = "/decoder/decoder/generator/Concat_3"
PHONEMES = [np.int64([[0, 50, 83, 54, 0]]), np.int64([[0, 50, 83, 54, 156, 57, 135, 16, 0]])]


def piper_errors(target: str) -> list[float]:
    path = Path(hf_hub_download(*PIPER))
    program, session = compiled(path, target), oracle(path)
    # The first and the last scale are those of its random draws.
    feeds = [
        {"input": x, "input_lengths": np.int64([x.size]), "scales": np.float32([0, 1, 0])} for x in PHONEMES
    ]
    return [relative_rms(run(program, feed)[0], session.run(None, feed)[0]) for feed in feeds]


def kokoro_errors(target: str) -> list[float]:
    """Both sides are given ONNX Runtime's spectrum of the excitation, which is ill-conditioned.

    It is made from sines of thousands of radians, and holds the phases of bins that are only rounding noise.
    Left in, it makes ONNX Runtime differ from itself by 20% between optimisation levels.
    """
    model = onnx.load(hf_hub_download(*KOKORO))
    node = next(node for node in model.graph.node if node.name == SPECTRUM_NODE)
    spectrum = onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, [1, None, None])
    model.graph.output.append(spectrum)
    session = oracle(model)
    model.graph.output.pop()
    model.graph.node.remove(node)
    model.graph.input.append(spectrum)
    program = compiled(model, target)

    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    errors = []
    for x in PHONEMES:
        feed = {"input_ids": x, "style": style, "speed": np.float32([1.3])}
        waveform, feed[spectrum.name] = session.run(None, feed)
        errors.append(relative_rms(run(program, feed)[0], waveform))
    return errors


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    target = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    results = {"Piper": piper_errors(target), "Kokoro": kokoro_errors(target)}
    for name, errors in results.items():
        print(f"{name}: relative RMS errors", *(f"{error:.1e}" for error in errors))
    sys.exit(not all(error < 1e-3 for errors in results.values() for error in errors))
