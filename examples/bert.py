"""Ranks sentences by how close their meaning is to the first, with a small BERT from the Hugging Face hub."""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import graphkiln

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The kiln must cool overnight.",
    "Interest rates rose in March.",
    "Let the pottery oven get cold.",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--target", choices=["gpu", "cpu"], default="cpu")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()  # One compile serves every length.
    program = graphkiln.parse_onnx(hf_hub_download(MODEL, "onnx/model.onnx"))
    if arguments.target == "gpu":
        graphkiln.quantize_fp16(program)
    program.compile(graphkiln.get_target(arguments.target))

    meanings = []
    for sentence in arguments.sentences:
        ids = np.array([tokenizer.encode(sentence).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        (hidden,) = program.run(inputs)
        mean = np.asarray(hidden)[0].mean(0)
        meanings.append(mean / np.linalg.norm(mean))

    likeness = np.array(meanings) @ meanings[0]
    for position in np.argsort(-likeness):
        print(f"{likeness[position]:5.2f}  {arguments.sentences[position]}")


if __name__ == "__main__":
    main()
