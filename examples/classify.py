"""Classifies a photograph with a pretrained ResNet-50 from the Hugging Face hub."""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import graphkiln

GRAPH = Path(__file__).resolve().parent.parent / "bench" / "graphs" / "resnet50.onnx"
WEIGHTS = "timm/resnet50.a1_in1k"
LABELS = "microsoft/resnet-50"
SAMPLE_CREDIT = "Chelsea the cat, by Stefan van der Walt (CC0), from scikit-image"

# How the weights were trained to see an image.
SIDE, CROP = 224, 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def pretrained_resnet50() -> onnx.ModelProto:
    """The benchmark's graph, whose weights are named as timm names them, with trained values."""
    weights = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))
    model = onnx.load(GRAPH, load_external_data=False)
    for tensor in model.graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name], tensor.name))
    return model


def imagenet_labels() -> list[str]:
    by_number = json.loads(Path(hf_hub_download(LABELS, "config.json")).read_text())["id2label"]
    return [by_number[str(number)] for number in range(len(by_number))]


def sample_photograph() -> Image.Image:
    from skimage import data

    return Image.fromarray(data.chelsea())  # type: ignore[no-untyped-call]


def to_rgb(image: Image.Image) -> Image.Image:
    """As a viewer shows it: upright, and white where it is transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which converting would clip to white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def to_input(image: Image.Image) -> NDArray[np.float32]:
    """The centre of the image, scaled and normalised, as [1, 3, SIDE, SIDE]."""
    image = to_rgb(image)
    side = min(image.size) * CROP
    left, top = (image.width - side) / 2, (image.height - side) / 2
    centre = image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
    pixels = (np.asarray(centre) / 255 - MEAN) / DEVIATION
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def best_target() -> graphkiln.target:
    try:
        return graphkiln.get_target("gpu")
    except graphkiln.UnavailableError:
        return graphkiln.get_target("cpu")


def median_latency(program: graphkiln.program, inputs: dict[str, NDArray[np.float32]]) -> float:
    """Over about a second of runs, in seconds."""
    times: list[float] = []
    while sum(times) < 1:
        start = time.perf_counter()
        program.run(inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def classify(path: Path | None, target_name: str | None) -> None:
    inputs = {"image": to_input(Image.open(path) if path else sample_photograph())}
    target = graphkiln.get_target(target_name) if target_name else best_target()
    model, labels = pretrained_resnet50().SerializeToString(), imagenet_labels()

    start = time.perf_counter()
    program = graphkiln.parse_onnx_buffer(model)
    if target.name == "gpu":
        graphkiln.quantize_fp16(program)
    program.compile(target)
    compile_time = time.perf_counter() - start

    logits = np.array(program.run(inputs)[0])[0]
    odds = np.exp(logits - logits.max())
    print(f"Image: {path or SAMPLE_CREDIT}")
    print(f"Model: {WEIGHTS} on {target.name}, in {'fp16' if target.name == 'gpu' else 'fp32'}\n")
    for number in np.argsort(-odds)[:5]:
        print(f"  {odds[number] / odds.sum():6.1%}  {labels[number]}")
    print(f"\nCompile time: {compile_time:.2f} s")
    print(f"Latency: {median_latency(program, inputs) * 1e3:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: a photograph of a cat")
    parser.add_argument("--target", choices=["gpu", "cpu", "ref"], help="default: the best one present")
    arguments = parser.parse_args()
    try:
        classify(arguments.image, arguments.target)
    except (OSError, Image.DecompressionBombError, graphkiln.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
