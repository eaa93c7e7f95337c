"""The zoo, and its datasets on a few samples in their published layouts."""

import json
import shutil
import sys

import av
import huggingface_hub
import numpy as np
import onnx
import pyarrow.parquet
import pytest
from pipeline_support import KILNS, SQUAD, TIMM, WHISPER, on_each_device, output_of, photograph, speak
from support import OVERFLOWS, driver_output, model_from_text, write_case

import graphkiln
from graphkiln.zoo import _datasets as datasets
from graphkiln.zoo.__main__ import main
from graphkiln.zoo._datasets import Sample

QUESTIONS = ["What is a kiln?", "How long must stoneware cool?"]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """One folder that holds all three."""
    root = tmp_path_factory.mktemp("datasets")
    for number, (synset, name) in enumerate([("n02123045", "chelsea")] * 2 + [("n07920052", "coffee")]):
        (folder := root / "val" / synset).mkdir(parents=True, exist_ok=True)
        photograph(name).save(folder / f"ILSVRC2012_val_{number:08}.JPEG")

    entries = [{"id": str(i), "question": question, "answers": []} for i, question in enumerate(QUESTIONS)]
    article = {"title": "Kiln", "paragraphs": [{"context": KILNS, "qas": entries}]}
    (root / "dev-v1.1.json").write_text(json.dumps({"version": "1.1", "data": [article]}))

    (chapter := root / "LibriSpeech/test-clean/19/198").mkdir(parents=True)
    (chapter / "19-198.trans.txt").write_text("19-198-0000 GOOD MORNING\n")
    with (
        av.open(speak("Good morning", root / "a.wav")) as wav,
        av.open(chapter / "19-198-0000.flac", "w") as flac,
    ):
        stream = flac.add_stream("flac", 16000, layout="mono")
        for frame in (*wav.decode(audio=0), None):
            flac.mux(stream.encode(frame))
    return root


def test_the_makers_layouts(published, tmp_path):
    imagenet, librispeech, squad = map(datasets.find, datasets.names())
    assert [sample.picture.stem[-1] for sample in imagenet(published).take(9)] == ["0", "2", "1"]
    flat = shutil.copytree(published / "val/n02123045", tmp_path / "val")
    assert imagenet(tmp_path).take(1) == imagenet(flat).take(1) == [Sample(picture=min(flat.iterdir()))]
    assert squad(published).take(9) == [Sample(text=KILNS, question=question) for question in QUESTIONS]
    (sample,) = librispeech(published).take(9)
    assert (sample.text, sample.recording.read_bytes()[:4]) == ("GOOD MORNING", b"fLaC")


@pytest.mark.parametrize(
    ("name", "file", "row", "want"),
    [
        ("imagenet", "data/validation-00000-of-00014", {"image": {"bytes": b"a"}, "label": 1}, Sample(b"a")),
        (
            "squad",
            "plain_text/validation-00000-of-00001",
            {"context": "c", "question": "q"},
            Sample(None, None, "c", "q"),
        ),
        ("librispeech", "clean/test/0000", {"audio": {"bytes": b"a"}, "text": "t"}, Sample(None, b"a", "t")),
    ],
)
def test_the_hubs_layouts(name, file, row, want, tmp_path, monkeypatch):
    (path := tmp_path / f"{file}.parquet").parent.mkdir(parents=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row] * 3), path)
    assert datasets.find(name)(tmp_path).take(2) == [want] * 2

    listing = ["README.md", "data/train-00000-of-00294.parquet", f"{file}.parquet", f"{file}_unread.parquet"]
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda _, repo_type: listing)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, name, repo_type: tmp_path / name)
    assert datasets.find(name)().take(3) == [want] * 3


def test_an_empty_or_damaged_dataset(tmp_path):
    with pytest.raises(graphkiln.FileError, match=r"found no samples .* expected dev-v1\.1\.json"):
        datasets.find("squad")(tmp_path).take(1)
    (tmp_path / "dev-v1.1.json").write_text('{"data": [{')
    with pytest.raises(graphkiln.FileError, match="is damaged, or is another dataset"):
        datasets.find("squad")(tmp_path).take(1)


def test_a_dataset_is_one_new_file(tmp_path, monkeypatch):
    source = "from . import Dataset\nclass Pets(Dataset):\n    hub_name = 'owner/pets'\n"
    (tmp_path / "pets.py").write_text(source)
    monkeypatch.setattr(datasets, "__path__", [*datasets.__path__, str(tmp_path)])
    assert "pets" in datasets.names()
    assert datasets.find("pets").hub_name == "owner/pets"
    del sys.modules["graphkiln.zoo._datasets.pets"]


@on_each_device
def test_generated_cases_pass_in_both_precisions(published, tmp_path, capsys, target):
    for model, dataset in ((TIMM, "imagenet"), (SQUAD, "squad"), (WHISPER, "librispeech")):
        flags = ["--dataset", dataset, "--source", published, "--samples", 2, "-o", tmp_path]
        assert "Wrote" in output_of(main, capsys, "generate", model, *flags)
    assert "is there already" in output_of(main, capsys, "generate", WHISPER, *flags, code=1)

    case = tmp_path / "resnet18.a1_in1k-imagenet"
    logits = [
        onnx.numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_{i}/output_0.pb")) for i in (0, 1)
    ]
    assert logits[0].argmax() in range(281, 286)  # The cats.
    assert logits[1].argmax() == 967  # Espresso.
    driver_output("verify", case, f"--{target}")

    _, *rows, total = output_of(main, capsys, "test", tmp_path, f"--{target}").splitlines()
    assert total == f"8 of 8 passed on the {target}"
    errors = [float(row.split()[3]) for row in rows]
    assert max(errors[0::2]) < 1e-4 < min(errors[1::2])


def test_a_model_that_does_not_fit_the_dataset(published, tmp_path, capsys):
    flags = ["--dataset", "squad", "--source", published, "-o", tmp_path]
    assert "takes a picture, and this dataset has none" in output_of(
        main, capsys, "generate", TIMM, *flags, code=1
    )
    assert "found no model" in output_of(main, capsys, "test", tmp_path, code=1)


def test_each_failure_gets_a_row_and_the_rest_still_run(tmp_path, capsys):
    negate, x = model_from_text("g (float[n] x) => (float[n] y) { y = Neg(x) }"), np.float32([1, 2])
    write_case(tmp_path / "a-wrong", negate, ([x], [-x]), ([x], [x]))
    (write_case(tmp_path / "b-damaged", negate, ([x], [-x])) / "model.onnx").write_bytes(b"\xff" * 9)
    large = np.full((4, 64), 100, np.float32)
    write_case(tmp_path / "c-overflows", OVERFLOWS, ([large], [large * 64 * 60 * 64 / 1000]))
    table = output_of(main, capsys, "test", tmp_path, "--cpu", code=1)
    rows = [row for row in table.splitlines() if row[1] == "-"]
    assert [row.endswith("ok") for row in rows] == [False] * 4 + [True, False]
    assert "2.0e+00" in rows[0]
    assert "1 of 6 passed" in table
