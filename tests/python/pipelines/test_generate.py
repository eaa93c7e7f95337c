"""`generate`, against transformers."""

import io
import math
import shutil
import warnings

import numpy as np
import onnx
import pytest
import torch
import transformers
import untrained
from pipeline_support import GPT2, loaded, on_each_device, output_of
from safetensors.torch import load_file, save_file
from support import model_from_text

import graphkiln
from graphkiln import pipelines
from graphkiln.pipelines.__main__ import main
from graphkiln.pipelines._device import Device
from graphkiln.pipelines._folder import cache_root
from graphkiln.pipelines._hub import locate
from graphkiln.pipelines._sampling import Sampler, Sampling
from graphkiln.pipelines._text import _context_of, _Speller

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}


def greedy(model, ids, count, **options):
    peer = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    return peer.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False, **options)[
        0, len(ids) :
    ].tolist()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    config = transformers.LlamaConfig(max_position_embeddings=160, **SMALL)
    return untrained.save_causal(config, tmp_path_factory.mktemp("llama"), torch.float16)


@on_each_device
def test_smollm2_answers_as_in_transformers_and_stops(target):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(locate(SMOL))
    except graphkiln.FileError as error:
        pytest.skip(f"only a Llama with random weights is tested, as {error}")
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "What is the capital of Japan?"},
    ]
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    generator, pieces = loaded("TextGenerator", SMOL, target), []
    got = generator(messages[1]["content"], system="Be brief.", max_new_tokens=40, on_text=pieces.append)
    assert got.tokens == greedy(SMOL, ids, 40)
    assert ("Tokyo" in got.text, got.finish_reason) == (True, "stop")
    assert len(pieces) > 3
    assert "".join(pieces) == got.text == generator(messages).text


@on_each_device
@pytest.mark.parametrize("penalty", [1.0, 1.3])
def test_distilgpt2_continues_as_in_transformers(target, penalty):
    tokenizer, prompt = transformers.AutoTokenizer.from_pretrained(GPT2), "The potter opened the kiln, and"
    got = loaded("TextGenerator", GPT2, target)(
        prompt, max_new_tokens=24, temperature=0, repetition_penalty=penalty
    )
    assert got.tokens == greedy(GPT2, tokenizer(prompt).input_ids, 24, repetition_penalty=penalty)
    assert got.text == tokenizer.decode(got.tokens, clean_up_tokenization_spaces=False)


def test_a_character_of_several_tokens_is_streamed_whole():
    tokenizer, pieces = transformers.AutoTokenizer.from_pretrained(GPT2), []
    speller = _Speller(tokenizer, [], pieces.append)
    for token in tokenizer("窯 is 🔥").input_ids:
        speller.add(token)
    assert "".join(pieces) == "窯 is 🔥"


@on_each_device
def test_the_cache_outgrows_its_buffers_until_the_context_is_full(llama, target):
    with pytest.warns(UserWarning, match="context of 160 is full"):
        got = loaded("TextGenerator", llama, target)("w3 w9 w4", max_new_tokens=500)
    assert (got.tokens, got.finish_reason) == (greedy(llama, [3, 9, 4], 157), "length")


@on_each_device
def test_half_precision_keeps_the_cache_in_half(llama, target):
    generator = pipelines.TextGenerator(llama, target=target, precision="fp16")
    assert generator("w3 w9 w4", max_new_tokens=6).tokens == greedy(llama, [3, 9, 4], 6)
    assert generator._decoder.later.inputs["past_key_values.0.key"].type_string() == "half_type"


def test_a_sliding_window_is_kept(tmp_path):
    folder = untrained.save_causal(transformers.MistralConfig(sliding_window=24, **SMALL), tmp_path)
    got = pipelines.generate(folder, "w5 w1 w7 w7", max_new_tokens=50, target="cpu")
    assert got.tokens == greedy(folder, [5, 1, 7, 7], 50)


# The next token is the sum of the last token, its position, and the number of tokens so far.
COUNTER = """
counter (int64[1, n] input_ids, int64[1, total] attention_mask, int64[1, n] position_ids{past})
    => (float[1, n, 64] logits{present})
<int64 classes = {{64}}, float[2] levels = {{0, 1}}, int64[2] axes = {{1, 3}}> {{
    count = ReduceSum(attention_mask)
    placed = Add(input_ids, position_ids)
    next = Add(placed, count)
    logits = OneHot(next, classes, levels)
    numbers = Cast<to = 1>(input_ids)
    rows = Unsqueeze(numbers, axes)
    {append}
}}"""


@pytest.mark.parametrize("cached", [True, False])
def test_an_onnx_folder_that_takes_a_mask_and_positions(llama, tmp_path, cached, recwarn):
    parts = {"past": ", float[1, 1, m, 1] past", "present": ", float[1, 1, k, 1] present"}
    parts["append"] = "present = Concat<axis = 2>(past, rows)"
    model = model_from_text(COUNTER.format_map(parts if cached else dict.fromkeys(parts, "")))
    if cached:
        graph = model.graph
        graph.input[-1].name = graph.node[-1].input[0] = "past_key_values.0.key"
        graph.output[-1].name = graph.node[-1].output[0] = "present.0.key"
    folder = shutil.copytree(llama, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "onnx").mkdir()
    onnx.save(model, folder / "onnx/model.onnx")
    assert pipelines.generate(folder, "w9 w1", max_new_tokens=4, target="cpu").tokens == [4, 9, 16, 25]
    assert any("takes no key/value cache" in str(warning.message) for warning in recwarn) != cached


def test_longrope_keeps_to_the_context_of_its_short_angles():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    sizes = {"max_position_embeddings": 99, "original_max_position_embeddings": 30, "pad_token_id": 0}
    assert _context_of(transformers.Phi3Config(rope_parameters=rope, **sizes, **SMALL)) == 30


class SameLogits:
    def __init__(self, logits):
        self.logits = graphkiln.argument(logits.numpy()[None])

    def extend(self, _tokens):
        return self.logits


@on_each_device
@pytest.mark.parametrize(
    ("top_k", "top_p", "min_p"), [(0, 1, 0), (5, 1, 0), (0, 0.8, 0), (9, 0.7, 0), (0, 1, 0.2), (0, 0, 0)]
)
def test_draws_follow_transformers_distribution(target, top_k, top_p, min_p):
    logits, count = torch.randn(1, 20, generator=torch.Generator().manual_seed(1)), 1500
    scores = transformers.TopKLogitsWarper(top_k or 20)(None, logits / 1.5)
    scores = transformers.MinPLogitsWarper(min_p)(None, transformers.TopPLogitsWarper(top_p)(None, scores))
    want = scores.softmax(1)[0].numpy()
    drawn = Sampler(Device(target)).tokens(
        SameLogits(logits), [0], count, Sampling(1.5, top_k, top_p, min_p, 1), 0
    )
    got = np.bincount(list(drawn), minlength=20) / count
    np.testing.assert_array_equal(got > 0, want > 0)
    assert np.all(np.abs(got - want) <= 4 * np.sqrt(want * (1 - want) / count))


def test_a_seed_repeats_the_draws(llama):
    texts = [
        loaded("TextGenerator", llama, "cpu")("w1", max_new_tokens=20, temperature=1, seed=s).text
        for s in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]


def test_the_export_is_cached_and_is_a_model_itself(llama, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("GRAPHKILN_CACHE", str(tmp_path))
    flags = ["--max-new-tokens", "5", "--temperature", "0", "--cpu"]
    want = "".join(f" w{token}" for token in greedy(llama, [3], 5)) + "\n"
    for exports in (True, False):
        assert main(["generate", str(llama), "w3", *flags]) == 0
        out, err = capsys.readouterr()
        assert (out, "Exporting" in err) == (want, exports)
    (export,) = cache_root().iterdir()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbfw3")))
    assert output_of(main, capsys, "generate", shutil.move(export, tmp_path / "moved"), "-", *flags) == want
    assert not any(cache_root().iterdir())


@on_each_device
def test_changed_weights_are_exported_again_and_nan_is_reported(llama, tmp_path, target):
    folder = shutil.copytree(llama, tmp_path / "model")
    pipelines.generate(folder, "w3", max_new_tokens=1, target=target)
    weights = load_file(llama / "model.safetensors")
    weights["model.norm.weight"] = weights["model.norm.weight"] * math.nan
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(graphkiln.Error, match="logits came out as NaN"):
        pipelines.generate(folder, "w3", target=target)


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("w1 " * 170, {}, "170 tokens long.* Shorten the prompt by at least 11"),
        ("", {}, "prompt is empty"),
        ("caf\udce9", {}, "as UTF-8"),
        ("w1", {"system": "Be brief."}, "no chat template"),
        ("w1", {"temperature": -1}, "temperature must be 0 or more"),
        ("w1", {"top_p": 2}, "top_p must be from 0 to 1"),
        ("w1", {"max_new_tokens": -1}, "must be 0 or more"),
    ],
    ids=range(7),
)
def test_bad_requests_get_the_remedy(llama, prompt, options, message):
    with pytest.raises(graphkiln.InvalidInputError, match=message):
        loaded("TextGenerator", llama, "cpu")(prompt, **options)


def test_plain_use_warns_of_nothing(llama):
    generator = loaded("TextGenerator", llama, "cpu")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(generator("w1", max_new_tokens=3, top_k=7).tokens) == 3
        assert generator("w1", max_new_tokens=0).tokens == []
