"""Measures pretrained models, quantized with default settings, against the same models in fp32.

The photographs are scikit-image's, and the text is the language reference that comes with Python.
No input that is scored was calibrated on. `perplexity` needs torch and transformers.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image

import graphkiln

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "examples"))
import classify

Inputs = dict[str, np.ndarray]

MINILM = "Xenova/all-MiniLM-L6-v2"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PHOTOGRAPHS = ("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "coins.png", "rocket.jpg",
               "motorcycle_left.png", "clock_motion.png", "brick.png", "grass.png")  # fmt: skip


def photographs(folder: Path | None = None) -> list[Image.Image]:
    import skimage.data

    paths = sorted(folder.iterdir()) if folder else [Path(skimage.data.data_dir, n) for n in PHOTOGRAPHS]
    return [classify.to_rgb(Image.open(path)) for path in paths]


def crops(images: Sequence[Image.Image], count: int, seed: int) -> list[Inputs]:
    """Squares of half the shorter side or more, from each image in turn. Half of them are mirrored."""
    random = np.random.default_rng(seed)
    sets = []
    for number in range(count):
        image = images[number % len(images)]
        side = int(min(image.size) * random.uniform(0.5, 1))
        left, top = (int(random.integers(size - side + 1)) for size in image.size)
        pixels = classify.to_input(image.crop((left, top, left + side, top + side)))
        sets.append({"image": pixels[..., ::-1].copy() if random.random() < 0.5 else pixels})
    return sets


def paragraphs() -> list[str]:
    """Those of running prose, in a fixed random order."""
    found = {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")}
    prose = sorted(text for text in found if re.fullmatch(r"[A-Z][^=*|>]{80,}\.", text))
    return [prose[i] for i in np.random.default_rng(0).permutation(len(prose))]


def sentence_batches(count: int, size: int = 8) -> list[Inputs]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    sentences = [text.split(". ")[0] for text in paragraphs()]
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    batches = (tokenizer.encode_batch(sentences[i * size : (i + 1) * size]) for i in range(count))
    return [
        {name: np.array([getattr(row, field) for row in rows], np.int64) for name, field in fields.items()}
        for rows in batches
    ]


def results(
    program: graphkiln.program, target: str, precision: str, calibration: list[Inputs], sets: Iterable[Inputs]
) -> list[np.ndarray]:
    """The first output for each set. On the GPU, what is not quantized is in fp16."""
    device = graphkiln.get_target(target)
    name, _, group = precision.partition("/")
    if name != "fp32" and target == "gpu":
        graphkiln.quantize_fp16(program)
    if name == "int4":
        graphkiln.quantize_int4_weights(program, **({"group_size": int(group)} if group else {}))
    elif name != "fp32":
        {"int8": graphkiln.quantize_int8, "fp8": graphkiln.quantize_fp8}[name](program, device, calibration)
    program.compile(device)
    return [np.array(program.run(inputs)[0]) for inputs in sets]


def relative_rms(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def resnet(target: str, precision: str, count: int, images: Sequence[Image.Image]) -> dict[str, float]:
    model = classify.pretrained_resnet50().SerializeToString()
    calibration = crops(images, 2 * len(images), seed=0)
    sets = [{"image": classify.to_input(image)} for image in images]
    sets += crops(images, count - len(sets), seed=1)
    want, got = (
        np.concatenate(results(graphkiln.parse_onnx_buffer(model), target, kind, calibration, sets))
        for kind in ("fp32", precision)
    )
    return {"top-1 agreement": np.mean(got.argmax(1) == want.argmax(1)), "error": relative_rms(got, want)}


def minilm(target: str, precision: str, count: int) -> dict[str, float]:
    path, batches = hf_hub_download(MINILM, "onnx/model.onnx"), sentence_batches(4 + count // 8)
    calibration, sets = batches[:4], batches[4:]
    tokens, meanings = [], []
    for kind in ("fp32", precision):
        states = results(graphkiln.parse_onnx(path), target, kind, calibration, sets)
        rows = [
            row[mask == 1]
            for state, inputs in zip(states, sets, strict=True)
            for row, mask in zip(state, inputs["attention_mask"], strict=True)
        ]
        means = np.stack([row.mean(0) for row in rows])
        tokens.append(np.concatenate(rows))
        meanings.append(means / np.linalg.norm(means, axis=1, keepdims=True))
    cosines = (meanings[0] * meanings[1]).sum(1)
    return {
        "mean cosine": cosines.mean(),
        "least cosine": cosines.min(),
        "error": relative_rms(tokens[1], tokens[0]),
    }


def export_language_model(name: str, path: Path, length: int) -> None:
    import torch
    from transformers import AutoModelForCausalLM
    from workloads import Call

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    module = Call(model, lambda m, ids: m(ids, use_cache=False).logits).eval()
    ids = torch.ones(1, length, dtype=torch.int64)
    torch.onnx.export(module, (ids,), path, input_names=["ids"], optimize=False, verbose=False)


def perplexity(target: str, precisions: list[str], count: int, name: str, folder: Path) -> dict[str, float]:
    from scipy.special import log_softmax
    from transformers import AutoTokenizer

    length, calibrated = 256, 4
    path = folder / f"{name.replace('/', '-')}.onnx"
    if not path.exists():
        export_language_model(name, path, length)
    ids = np.array(AutoTokenizer.from_pretrained(name)("\n\n".join(paragraphs()), verbose=False).input_ids)
    windows = [{"ids": row} for row in ids[: (calibrated + count) * length].reshape(-1, 1, length)]
    figures = {}
    for kind in ["fp32", *precisions]:
        sets = windows[calibrated:]
        logits = results(graphkiln.parse_onnx(path), target, kind, windows[:calibrated], sets)
        surprises = [
            -log_softmax(logits.pop(0)[0], axis=1)[np.arange(length - 1), inputs["ids"][0, 1:]]
            for inputs in sets
        ]
        figures[kind] = np.exp(np.mean(surprises))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["resnet", "minilm", "perplexity"])
    parser.add_argument("precisions", nargs="+", help="int8, fp8, int4, or int4/GROUP")
    parser.add_argument("--target", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--count", type=int, help="images (400), sentences (400) or windows of text (16)")
    parser.add_argument("--photographs", type=Path, help="a folder of other images")
    parser.add_argument("--language-model", default=LANGUAGE_MODEL)
    parser.add_argument("--exports", type=Path, help="a folder that keeps the exported language model")
    given = parser.parse_args()

    def show(label: str, figures: dict[str, float]) -> None:
        print(f"{label}:", ", ".join(f"{name} {value:.4g}" for name, value in figures.items()), flush=True)

    if given.model == "perplexity":
        with tempfile.TemporaryDirectory() as scratch:
            folder, name = given.exports or Path(scratch), given.language_model
            show(name, perplexity(given.target, given.precisions, given.count or 16, name, folder))
    for precision in given.precisions:
        if given.model == "resnet":
            show(
                precision, resnet(given.target, precision, given.count or 400, photographs(given.photographs))
            )
        elif given.model == "minilm":
            show(precision, minilm(given.target, precision, given.count or 400))


if __name__ == "__main__":
    main()
