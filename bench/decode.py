#!/usr/bin/env python3
"""Times a real token loop from Python: Llama-2-7B in fp16, with its cache in device buffers.

A token's time covers passing the inputs, the run, fetching the logits and choosing the next token.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from prepare import prepare_blank

import graphkiln


def token_times(program: graphkiln.program, prompt_length: int, count: int, waits: bool) -> list[float]:
    """In milliseconds: the prompt's, then each later token's.

    Unless it `waits`, it repeats one token and only queues the runs, so the device never waits for the host.
    """
    shapes = {
        name: s for name, s in program.get_parameter_shapes().items() if name.startswith("past_key_values.")
    }
    past = [
        graphkiln.fill_argument(graphkiln.shape(s.type(), [*s.lens()[:2], 0, s.lens()[3]]), 0)
        for s in shapes.values()
    ]
    ids = np.random.default_rng(0).integers(3, 100, (1, prompt_length))
    times = []
    for length in range(prompt_length, prompt_length + count + 1):
        start = time.perf_counter()
        inputs: dict[str, object] = dict(zip(shapes, past, strict=True))
        inputs["input_ids"] = ids
        inputs["attention_mask"] = np.ones((1, length), np.int64)
        inputs["position_ids"] = np.arange(length - ids.shape[1], length)[None]
        if waits:
            logits, *past = program.run(inputs)
            ids = np.asarray(logits)[:, -1:].astype(np.float32).argmax(-1)
        else:
            logits, *past = program.run_async(inputs)
            ids = ids[:, -1:]
            if length in (prompt_length, prompt_length + count):
                program.finish()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", type=Path, help="a decoder with the same inputs; default: Llama with zero weights"
    )
    parser.add_argument("--target", default="gpu")
    parser.add_argument("--prompt", type=int, default=128, help="its length (%(default)s)")
    parser.add_argument("--tokens", type=int, default=256, help="how many to decode (%(default)s)")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        if not arguments.model:
            prepare_blank("llama2-7b-decode", Path(folder))
        # The sizes of one decoding step are those to tune for.
        one = graphkiln.shape.dynamic_dimension(1, 1)
        program = graphkiln.parse_onnx(
            arguments.model or Path(folder) / "model.onnx", map_dyn_input_dims={"input_ids": [one, one]}
        )
        graphkiln.quantize_fp16(program)
        program.compile(graphkiln.get_target(arguments.target), offload_copy=False)
    first, *rest = token_times(program, arguments.prompt, arguments.tokens, waits=True)
    print(f"Prompt of {arguments.prompt} tokens, first run: {first:.2f} ms")
    median, mean = statistics.median(rest), statistics.mean(rest)
    print(f"Each of {len(rest)} tokens: median {median:.3f} ms, mean {mean:.3f} ms")
    print(f"The first token: {rest[0]:.3f} ms; the slowest of the others: {max(rest[1:], default=0):.3f} ms")
    _, *queued = token_times(program, arguments.prompt, arguments.tokens, waits=False)
    print(f"Queued with run_async, choosing no token: mean {statistics.mean(queued):.3f} ms")


if __name__ == "__main__":
    main()
