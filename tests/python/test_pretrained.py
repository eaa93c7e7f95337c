"""Trained models from the hub on real data, against ONNX Runtime: in fp32, and on the GPU in fp16."""

import subprocess
import sys
from pathlib import Path

import classify
import numpy as np
import pytest
import quantized_accuracy
from huggingface_hub import hf_hub_download
from PIL import Image
from support import compiled, oracle, relative_rms, run
from tokenizers import Tokenizer

MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The kiln must cool overnight before the pots come out.",
    "Wait until morning to unload the fired pottery from the oven.",
    "Interest rates rose again in March.",
]


def compile_for(model, target):
    """The program, and the error that its precision allows."""
    return compiled(model, target, fp16=target == "gpu"), 1e-2 if target == "gpu" else 1e-3


@pytest.fixture(scope="module")
def resnet():
    model = classify.pretrained_resnet50()
    inputs = {"image": classify.to_input(classify.sample_photograph())}
    return model, inputs, oracle(model).run(None, inputs)[0]


@pytest.fixture(scope="module")
def minilm():
    path = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    return path, oracle(path)


def tokenize(sentences):
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    rows = tokenizer.encode_batch(sentences)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(row, field) for row in rows], np.int64) for name, field in fields.items()}


def test_resnet50_sees_a_cat(resnet, target):
    model, inputs, want = resnet
    program, tolerance = compile_for(model, target)
    (got,) = run(program, inputs)
    assert relative_rms(got, want) < tolerance
    assert "cat" in classify.imagenet_labels()[got.argmax()]


def test_minilm_pairs_the_sentences_about_pottery(minilm, target):
    path, session = minilm
    program, tolerance = compile_for(path, target)
    inputs = tokenize(SENTENCES)
    (got,) = run(program, inputs)
    assert relative_rms(got, session.run(None, inputs)[0]) < tolerance

    meanings = (got * inputs["attention_mask"][..., None]).sum(1)
    meanings /= np.linalg.norm(meanings, axis=1, keepdims=True)
    assert meanings[0] @ meanings[1] > meanings[0] @ meanings[2] + 0.2


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_one_compiled_bert_runs_every_shape(minilm, target, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHKILN_CACHE", str(tmp_path))
    path, session = minilm
    program, tolerance = compile_for(path, target)
    report, cached = program.get_compile_report(), set(tmp_path.rglob("*"))
    random = np.random.default_rng(0)
    for batch in (1, 3, 32):
        for length in (7, 128, 384):
            ids = random.integers(1000, 30000, (batch, length))
            mask = (np.arange(length) < random.integers(1, length + 1, (batch, 1))).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            (got,) = run(program, inputs)
            # Sentences are independent, so a few from each end of the batch check it at less cost.
            rows = sorted({0, batch // 2, batch - 1})
            (want,) = session.run(None, {name: value[rows] for name, value in inputs.items()})
            assert got.shape == (batch, length, 384)
            assert relative_rms(got[rows], want) < tolerance, (batch, length)
    assert program.get_compile_report() == report
    assert set(tmp_path.rglob("*")) == cached


@pytest.mark.filterwarnings("ignore:.*layers stay wide")
@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_int8_resnet50_keeps_its_answers(target):
    # Pictures of things. The benchmark adds textures, whose near ties take hundreds of crops to average out.
    figures = quantized_accuracy.resnet(target, "int8", 100, quantized_accuracy.photographs()[:4])
    assert figures["top-1 agreement"] >= 0.97
    assert figures["error"] < 0.08


@pytest.mark.filterwarnings("ignore:.*layers stay wide")
@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_int8_minilm_keeps_its_embeddings(target):
    figures = quantized_accuracy.minilm(target, "int8", count=64)
    assert figures["least cosine"] >= 0.99
    assert figures["error"] < 0.08


def test_the_demo_takes_the_users_image(tmp_path):
    classify.sample_photograph().convert("P").save(image := tmp_path / "my cat.png")
    output = subprocess.check_output([sys.executable, classify.__file__, image], text=True)
    assert output.count("%") == 5
    assert all(words in output for words in ("tabby", "Compile time:", "Latency:"))


def test_the_demo_sees_deep_and_transparent_images_as_a_viewer_does():
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    deep = Image.fromarray(grey.astype(np.uint16) * 257)
    np.testing.assert_array_equal(classify.to_input(deep), classify.to_input(Image.fromarray(grey)))
    clear, white = Image.new("RGBA", (4, 4), (0, 0, 0, 0)), Image.new("RGB", (4, 4), "white")
    np.testing.assert_array_equal(classify.to_input(clear), classify.to_input(white))


@pytest.mark.parametrize("contents", [b"not an image", b"P5 20000 20000 255\n"])
def test_the_demo_explains_an_unreadable_or_huge_image(tmp_path, monkeypatch, contents):
    (image := tmp_path / "image").write_bytes(contents)
    monkeypatch.setattr(sys, "argv", ["classify", str(image)])
    with pytest.raises(SystemExit, match=r"^error: .*[Ii]mage"):
        classify.main()
