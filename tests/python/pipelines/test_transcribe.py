"""`transcribe` with whisper-tiny on synthesised speech, against transformers."""

import av
import numpy as np
import pytest
import transformers
from pipeline_support import GPT2, KILNS, WHISPER, loaded, on_each_device, output_of, speak

import graphkiln
from graphkiln import pipelines
from graphkiln.pipelines.__main__ import main
from graphkiln.pipelines._audio import read_recording

RATE = 16000
SHORT = "It is a nice day, so we will go for a walk."
LONG = (
    f"{KILNS} When the morning came, the potter opened the door and looked inside. All the cups were blue, "
    "and only one of them was broken. She carried them to the market, where people were already waiting. "
    "By the end of the day she had sold everything, and she went home to start again."
)


@pytest.fixture(scope="module")
def peer():
    processor = transformers.WhisperProcessor.from_pretrained(WHISPER)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)

    def transcribe(samples, **options):
        whole = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
        inputs = processor(
            samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **whole
        )
        return processor.decode(model.generate(**inputs, **options)[0], skip_special_tokens=True).strip()

    return transcribe


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return speak(SHORT, tmp_path_factory.mktemp("speech") / "short.wav")


@on_each_device
def test_a_sentence_is_transcribed_as_by_transformers(peer, short, target):
    got = loaded("Transcriber", WHISPER, target)(short)
    assert (got.text, got.language) == (peer(read_recording(short, RATE)), "en")
    assert "walk" in got.text


@on_each_device
def test_a_recording_over_30_seconds(peer, tmp_path, target):
    samples, heard = read_recording(speak(LONG, tmp_path / "long.wav"), RATE), []
    assert len(samples) > 31 * RATE
    got = loaded("Transcriber", WHISPER, target)((samples, RATE), language="English", on_phrase=heard.append)
    assert got.text == peer(samples, language="en", return_timestamps=True)
    assert "again" in got.text
    assert heard == got.phrases
    times = [time for phrase in heard for time in (phrase.start, phrase.end)]
    assert times == sorted(times)
    assert times[-1] > 30


def test_the_command_shows_times(short, capsys):
    line = output_of(main, capsys, "transcribe", WHISPER, short, "--timestamps", "--language", "en", "--cpu")
    assert line.startswith("[   0.00 - ")
    assert "walk" in line


def tone(rate):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)).astype(np.float32)


@pytest.mark.parametrize(
    ("suffix", "codec", "rate", "layout"),
    [
        ("wav", "pcm_u8", 8000, "mono"),
        ("wav", "pcm_s24le", 96000, "stereo"),
        ("flac", "flac", 44100, "stereo"),
        ("mp3", "libmp3lame", 44100, "stereo"),
        ("ogg", "libopus", 48000, "mono"),
        ("m4a", "aac", 32000, "stereo"),
    ],
)
def test_formats_and_rates(tmp_path, suffix, codec, rate, layout):
    frame = av.AudioFrame.from_ndarray(np.tile(tone(rate), (1 + (layout == "stereo"), 1)), "fltp", layout)
    frame.sample_rate = rate
    with av.open(path := tmp_path / f"tone.{suffix}", "w") as file:
        stream = file.add_stream(codec, rate, layout=layout)
        file.mux([*stream.encode(frame), *stream.encode(None)])
    samples = read_recording(path, RATE)
    assert len(samples) == pytest.approx(RATE, abs=1024)  # AAC fills its last frame.
    amplitudes = np.abs(np.fft.rfft(samples[4000:12000])) / 4000
    assert (2 * amplitudes.argmax(), amplitudes.max()) == (440, pytest.approx(0.5, abs=0.03))


def test_integer_samples_of_two_channels():
    stereo = np.stack([tone(44100) * 32767] * 2, 1).astype(np.int16)
    np.testing.assert_allclose(read_recording((stereo, 44100), RATE)[99:-99], tone(RATE)[99:-99], atol=1e-3)


def test_bad_requests_get_the_remedy(short):
    with pytest.raises(graphkiln.InvalidInputError, match="does not know the language 'Elvish': it has af, "):
        loaded("Transcriber", WHISPER, "cpu")(short, language="Elvish")
    with pytest.raises(graphkiln.InvalidInputError, match="holds no samples"):
        read_recording(short.read_bytes()[:44], RATE)
    with pytest.raises(graphkiln.InvalidInputError, match="holds NaN"):
        read_recording((np.full(99, np.nan), RATE), RATE)
    with pytest.raises(graphkiln.UnsupportedError, match="takes a Whisper one"):
        pipelines.transcribe(GPT2, short, target="cpu")
