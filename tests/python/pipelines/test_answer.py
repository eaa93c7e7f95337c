"""`answer`, against the same model in transformers, whose version 5 has no pipeline for it."""

import pytest
import torch
import transformers
from pipeline_support import KILNS, SQUAD, loaded, on_each_device, output_of

import graphkiln
from graphkiln.pipelines.__main__ import main

QUESTIONS = {
    "Where was the oldest kiln found?": "Yarim Tepe",
    "How long must stoneware cool?": "two days",
    "What does a kiln harden?": "clay",
}


@on_each_device
def test_answers_agree_with_transformers(target):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SQUAD)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(SQUAD)
    for question, words in QUESTIONS.items():
        inputs = tokenizer(question, KILNS, return_tensors="pt")
        with torch.no_grad():
            results = model(**inputs)
        start, end = results.start_logits[0].softmax(0).max(0), results.end_logits[0].softmax(0).max(0)
        span = inputs.token_to_chars(int(start.indices)).start, inputs.token_to_chars(int(end.indices)).end
        got = loaded("Answerer", SQUAD, target)(question, KILNS)
        assert (got.start, got.end, got.text) == (*span, KILNS[slice(*span)])
        assert got.score == pytest.approx(float(start.values * end.values), abs=1e-3)
        assert words in got.text


def test_bad_requests_get_the_remedy():
    answerer = loaded("Answerer", SQUAD, "cpu")
    for question, context, message in (
        (" ", KILNS, "question is empty"),
        ("Why?", "", "context is empty"),
        ("Why? " * 200, KILNS, "shorten the question"),
    ):
        with pytest.raises(graphkiln.InvalidInputError, match=message):
            answerer(question, context)


def test_the_command_reads_a_windows_file_longer_than_the_context(tmp_path, capsys):
    (path := tmp_path / "notes.txt").write_text("It rained all week in the hills.\r\n" * 70 + KILNS, "utf-16")
    question = "How long must stoneware cool?"
    assert output_of(main, capsys, "answer", SQUAD, question, "--context-file", path, "--cpu") == "two days\n"
