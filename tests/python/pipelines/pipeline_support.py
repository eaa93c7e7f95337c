"""What the tests of the pipelines and the zoo share."""

import functools
import subprocess

import pytest
from PIL import Image
from skimage import data

from graphkiln import pipelines

on_each_device = pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)

GPT2, WHISPER = "distilbert/distilgpt2", "openai/whisper-tiny"
RESNET, SQUAD = "microsoft/resnet-50", "distilbert/distilbert-base-cased-distilled-squad"
TIMM = "timm/resnet18.a1_in1k"
KILNS = (
    "A kiln is an insulated oven that hardens clay. The oldest known kiln was found at Yarim Tepe in Iraq. "
    "Stoneware is fired at about 1,200 degrees Celsius, and must cool for two days."
)


@functools.lru_cache(1)
def loaded(kind: str, model, target: str, precision: str = "fp32"):
    """Tests in a row share it."""
    return getattr(pipelines, kind)(model, target=target, precision=precision)


def photograph(name: str) -> Image.Image:
    """ "chelsea" is a cat, and "coffee" a cup with a spoon on a table."""
    return Image.fromarray(getattr(data, name)())


def speak(text: str, path):
    """As a WAV file of 22,050 Hz."""
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, text], check=True)
    return path


def output_of(main, capsys, *words, code=0) -> str:
    """Standard output, or standard error of a command that is to fail."""
    capsys.readouterr()
    returned = main([str(word) for word in words])
    out, err = capsys.readouterr()
    assert returned == code, out + err
    assert code == 0 or out or err.count("graphkiln: error: ") == 1
    return err + out if code else out
