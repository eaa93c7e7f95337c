#!/usr/bin/env python3
"""Times the kernels that AMD's GPUs run too, on an NVIDIA card, against PyTorch's cuBLAS and cuDNN.

They are compiled for the card's plain architecture, so that Hopper's own kernels stay out.
"""

import os
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
import onnx.parser
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import graphkiln

ROWS, REPEATS = 9, 10
# ONNX text from the inputs to y, the inputs, the weights, the library's call, and multiply-adds.
Problem = tuple[str, dict[str, Tensor], dict[str, Tensor], Callable[[], Tensor], int]


def draw(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.float16)


def product(m: int, n: int, k: int) -> Problem:
    x, w = draw(m, k), draw(n, k) / k**0.5
    return "y = MatMul(x, w)", {"x": x}, {"w": w.T}, lambda: functional.linear(x, w), m * n * k


def convolution(batch: int, channels: int, side: int) -> Problem:
    x = draw(batch, side, side, channels)
    w = (draw(channels, 3, 3, channels) / (9 * channels) ** 0.5).permute(0, 3, 1, 2)
    text = """image = Transpose<perm = [0, 3, 1, 2]>(x)
              sums = Conv<pads = [1, 1, 1, 1]>(image, w)
              y = Transpose<perm = [0, 2, 3, 1]>(sums)"""

    def library() -> Tensor:
        return functional.conv2d(x.permute(0, 3, 1, 2), w, padding=1).permute(0, 2, 3, 1)

    return text, {"x": x}, {"w": w}, library, x.numel() * 9 * channels


def attention(batch: int, heads: int, length: int, width: int) -> Problem:
    q, k, v = (draw(batch, length, heads * width) for _ in range(3))

    def library() -> Tensor:
        split = (x.unflatten(2, (heads, width)).transpose(1, 2) for x in (q, k, v))
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return functional.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2)

    text = f"y = Attention<q_num_heads = {heads}, kv_num_heads = {heads}>(q, k, v)"
    return text, {"q": q, "k": k, "v": v}, {}, library, 2 * q.numel() * length


PROBLEMS: list[partial[Problem]] = [
    partial(product, 4096, 4096, 4096),
    partial(product, 12288, 3072, 768),
    partial(product, 12288, 768, 3072),
    partial(product, 2048, 1280, 1280),
    partial(product, 256, 4096, 4096),
    partial(convolution, 64, 64, 56),
    partial(convolution, 64, 256, 14),
    partial(convolution, 2, 320, 64),
    partial(convolution, 1, 512, 128),
    partial(attention, 2, 8, 4096, 40),
    partial(attention, 2, 10, 4096, 64),
    partial(attention, 32, 12, 384, 64),
    partial(attention, 1, 32, 2048, 128),
]


def compiled(text: str, inputs: dict[str, Tensor], weights: dict[str, Tensor]) -> graphkiln.program:
    declared = ", ".join(f"float16{list(x.shape)} {name}" for name, x in inputs.items())
    graph = f"problem ({declared}) => (float16[] y) {{ {text} }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]>\n{graph}')
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ascontiguousarray(weight.cpu()), name))
    program = graphkiln.parse_onnx_buffer(model.SerializeToString())
    major, minor = torch.cuda.get_device_capability()
    program.compile(graphkiln.get_target("gpu", arch=f"sm_{major}{minor}"), offload_copy=False)
    return program


def milliseconds(run: Callable[[], object]) -> float:
    """A run in a row of them, behind a wait that lets the host get ahead."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times = []

    for _ in range(ROWS):
        torch.cuda._sleep(4_000_000)
        start.record()
        for _ in range(REPEATS):
            run()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / REPEATS)

    return float(np.median(times))


def measure(problem: partial[Problem]) -> None:
    text, inputs, weights, library, multiply_adds = problem()
    program = compiled(text, inputs, weights)
    ours = partial(program.run_async, inputs, torch.cuda.current_stream().cuda_stream)
    got, want = torch.from_dlpack(ours()[0]).float(), library().float()
    assert (got - want).norm() < 3e-3 * want.norm(), "the results differ"
    own, theirs = (2e-9 * multiply_adds / milliseconds(run) for run in (ours, library))
    sizes = ", ".join(map(str, problem.args))
    print(
        f"| {problem.func.__name__} | {sizes} | {own:.0f} | {theirs:.0f} | {own / theirs:.0%} |", flush=True
    )


def main() -> None:
    os.environ["GRAPHKILN_GPU_LIBRARIES"] = "0"
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| kernel | sizes | ours, TFLOP/s | library | share |\n|---|---|---:|---:|---:|")
    for problem in PROBLEMS:
        measure(problem)


if __name__ == "__main__":
    main()
