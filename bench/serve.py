#!/usr/bin/env python3
"""Measures `graphkiln serve` with and without batching, under callers who each send one row at a time.

Needs the `test` extra. Other flags, such as --cpu or --gpu --fp16, go to the server. A row of the table
counts only if every answer is within 1e-2 of the same request run alone on the CPU in this process.
"""

import argparse
import asyncio
import contextlib
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from tritonclient.http.aio import InferenceServerClient, InferInput
from tritonclient.utils import np_to_triton_dtype

import graphkiln

WARM_UP_SECONDS = 3


@dataclass
class Sample:
    inputs: list[InferInput]
    output: str
    want: np.ndarray


def make_samples(model: str, sizes: dict[str, int]) -> list[Sample]:
    program = graphkiln.parse_onnx(model, default_dim_value=1, dim_params=sizes)
    program.compile(graphkiln.get_target("cpu"))
    samples = []
    for seed in range(8):
        arrays = {name: np.asarray(x) for name, x in program.generate_inputs(seed).items()}
        inputs = [
            InferInput(name, list(x.shape), np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
            for name, x in arrays.items()
        ]
        samples.append(Sample(inputs, program.get_output_names()[0], np.array(program.run(arrays)[0])))
    return samples


@contextlib.contextmanager
def server(model: str, flags: list[str]) -> Iterator[str]:
    line = [sys.executable, "-m", "graphkiln", "serve", model, "--name", "m", "--port", "0", *flags]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            addresses = (
                found[1] for text in process.stdout if (found := re.match(r"Serving http://(.+?)/", text))
            )
            yield next(addresses, None) or sys.exit("the server did not start")
        finally:
            process.terminate()


async def measure(address: str, samples: list[Sample], callers: int, seconds: float) -> str:
    start = time.perf_counter() + WARM_UP_SECONDS
    latencies, batch_sizes = [], []

    async def call(client: InferenceServerClient, turn: int) -> None:
        while (sent := time.perf_counter()) < start + seconds:
            sample = samples[(turn := turn + 1) % len(samples)]
            result = await client.infer("m", sample.inputs)
            if start <= (answered := time.perf_counter()) < start + seconds:
                latencies.append(1000 * (answered - sent))
                batch_sizes.append(result.get_response()["parameters"]["batch_size"])
            error = result.as_numpy(sample.output).astype(np.float32) - sample.want
            if not np.square(error).sum() <= 1e-4 * np.square(sample.want, dtype=np.float32).sum():
                sys.exit("an answer is wrong")

    async with InferenceServerClient(address, conn_limit=callers) as client:
        await asyncio.gather(*(call(client, turn) for turn in range(callers)))
    median, slow = np.percentile(latencies, [50, 99])
    batch = statistics.harmonic_mean(batch_sizes)  # Each request reports its batch.
    return f"{len(latencies) / seconds:.0f} | {median:.0f} | {slow:.0f} | {batch:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", help="an ONNX file")
    parser.add_argument(
        "--size", action="append", default=[], metavar="NAME=N", help="of an open dimension (1)"
    )
    parser.add_argument("--replicas", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--callers", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=15)
    options, flags = parser.parse_known_args()
    sizes = {name: int(size) for name, _, size in (text.rpartition("=") for text in options.size)}
    samples = make_samples(options.model, sizes)
    print("| replicas | `--max-batch` | requests/s | median, ms | 99th percentile, ms | mean batch |")
    print("|---:" * 6 + "|")
    for replicas in options.replicas:
        for rows in (1, 32):
            with server(options.model, [*flags, f"--replicas={replicas}", f"--max-batch={rows}"]) as address:
                figures = asyncio.run(measure(address, samples, options.callers, options.seconds))
            print(f"| {replicas} | {rows} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
