"""`classify`, `detect` and `segment` on photographs, against transformers' pipelines."""

import io

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from pipeline_support import RESNET, TIMM, loaded, on_each_device, output_of, photograph
from workloads import vary_vectors

from graphkiln import pipelines
from graphkiln.pipelines.__main__ import main
from graphkiln.pipelines._pictures import read_picture

DETR = "facebook/detr-resnet-50"


@on_each_device
@pytest.mark.parametrize("model", [RESNET, TIMM])
def test_classify_agrees_with_transformers(model, target):
    cat = photograph("chelsea")
    want = transformers.pipeline("image-classification", model, device="cpu")(cat)
    got = pipelines.classify(model, cat, target=target, precision="fp32")
    assert [label.label for label in got] == [label["label"] for label in want]
    assert [label.score for label in got] == pytest.approx([label["score"] for label in want], abs=1e-4)
    assert "cat" in got[0].label


def test_the_classify_command(tmp_path, capsys):
    photograph("coffee").save(path := tmp_path / "my cup.jpg")
    lines = output_of(main, capsys, "classify", TIMM, path, "--top-k", 2, "--cpu").splitlines()
    assert len(lines) == 2
    assert lines[0].endswith("%  espresso")


@on_each_device
def test_detect_agrees_with_transformers_and_draws_boxes(target):
    table = photograph("coffee")
    want = transformers.pipeline("object-detection", DETR, device="cpu")(table, threshold=0.7)
    want.sort(key=lambda found: -found["score"])
    got = loaded("Detector", DETR, target)(table, threshold=0.7)
    assert [found.label for found in got.found] == [found["label"] for found in want]
    assert {"cup", "spoon"} <= {found.label for found in got.found}
    for ours, theirs in zip(got.found, want, strict=True):
        assert ours.score == pytest.approx(theirs["score"], abs=1e-3)
        assert ours.box == pytest.approx(
            tuple(theirs["box"].values()), abs=1.1
        )  # Theirs are cut to integers.
    left, top, _, bottom = map(int, got.found[0].box)
    assert got.picture.getpixel((left + 1, (top + bottom) // 2)) != table.getpixel(
        (left + 1, (top + bottom) // 2)
    )


@pytest.fixture(scope="module")
def segformer(tmp_path_factory):
    """With random weights."""
    torch.manual_seed(0)
    sizes = {
        "depths": [1, 1],
        "hidden_sizes": [8, 16],
        "num_attention_heads": [1, 2],
        "decoder_hidden_size": 16,
    }
    config = transformers.SegformerConfig(num_encoder_blocks=2, num_labels=5, initializer_range=0.3, **sizes)
    model, folder = (
        transformers.SegformerForSemanticSegmentation(config),
        tmp_path_factory.mktemp("segformer"),
    )
    vary_vectors(model)
    model.save_pretrained(folder)
    transformers.SegformerImageProcessor(size={"height": 128, "width": 128}).save_pretrained(folder)
    return folder


@on_each_device
def test_segment_agrees_with_transformers(segformer, target):
    cat = photograph("chelsea")
    want = transformers.pipeline("image-segmentation", str(segformer), device="cpu")(cat)
    got = pipelines.segment(segformer, cat, target=target, precision="fp32").found
    assert len(got) > 1
    for ours, theirs in zip(got, want, strict=True):
        assert ours.label == theirs["label"]
        assert np.mean(ours.mask != (np.asarray(theirs["mask"]) > 0)) < 1e-4


def test_the_segment_command_draws_on_the_picture(segformer, tmp_path, capsys):
    (cat := photograph("chelsea")).save(tmp_path / "cat.png")
    output = output_of(
        main, capsys, "segment", segformer, tmp_path / "cat.png", "-o", tmp_path / "out.png", "--cpu"
    )
    assert "of the picture  LABEL_" in output
    difference = np.abs(np.asarray(Image.open(tmp_path / "out.png"), int) - cat)
    assert 10 < difference.mean() < 100


def test_pictures_are_read_as_a_viewer_shows_them():
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6  # Turned by a quarter.
    Image.new("CMYK", (8, 4)).save(file, "JPEG", exif=exif)
    assert read_picture(file.getvalue()).size == (4, 8)
    assert read_picture(Image.new("RGBA", (2, 2))).getpixel((0, 0)) == (255, 255, 255)
    assert read_picture(Image.fromarray(np.full((2, 2), 0x8000, np.uint16))).getpixel((0, 0)) == (
        128,
        128,
        128,
    )
