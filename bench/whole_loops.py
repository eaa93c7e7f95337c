#!/usr/bin/env python3
"""Times whole pipelines against their networks alone, and beside transformers and diffusers.

Llama-2-7B writes 256 tokens after a prompt of 128, and Stable Diffusion 1.5 draws 512x512 in 20 steps.
A model that FOLDER lacks is made there, at full size with random weights.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
import untrained

import graphkiln
from graphkiln import pipelines

PROMPT_TOKENS, NEW_TOKENS, STEPS = 128, 256, 20
PEER_TOKENS = 32  # transformers is timed on a second run over the same few lengths.
MOST_OVERHEAD = 0.1


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times)


def networks_alone(loop: partial[Any]) -> tuple[float, str]:
    """The steady time of each network that the loop runs, times how often it does; and those terms.

    Each is queued many times on the same device inputs, so the host adds nothing. Of the steps of a decoder,
    the middle one stands for all.
    """
    device, calls = loop.func._device, defaultdict(list)

    def record(network: Any, inputs: Any) -> None:
        placed = {
            name: x if isinstance(x, graphkiln.argument) else device.place(x) for name, x in inputs.items()
        }
        calls[network, str(placed[next(iter(network.inputs))].get_shape())].append(placed)

    device.observer = record
    loop()
    device.observer = None
    typical = [(network, len(each), each[len(each) // 2]) for (network, _), each in calls.items()]
    calls.clear()  # A cache grows in place only if no longer one is held.

    def repeat(program: graphkiln.program, inputs: dict[str, Any], count: int) -> None:
        for _ in range(count):
            program.run_async(inputs)
        program.finish()

    total, terms = 0.0, []
    for network, count, inputs in typical:
        repeat(network._program, inputs, 3)
        each = milliseconds(partial(repeat, network._program, inputs, 20), 1) / 20
        total += count * each
        terms.append(f"{network.path.parent.name.partition('-')[0]} {count} x {each:.3f}")
    return total, " + ".join(terms)


def report(name: str, loop: partial[Any], repeats: int) -> bool:
    alone, terms = networks_alone(loop)
    whole = milliseconds(loop, repeats)
    print(f"{name}: {whole:.1f} ms; networks alone {alone:.1f} ms ({terms}); {whole / alone - 1:+.1%}")
    return whole <= alone * (1 + MOST_OVERHEAD)


def peer_options(target: str) -> tuple[str, torch.dtype]:
    return ("cuda", torch.float16) if target == "gpu" else ("cpu", torch.float32)


def is_close_to_peer(peer: Any, ids: list[int], tokens: list[int]) -> bool:
    """Random weights make many near ties, at which two right texts part for good. So the peer reads ours."""
    with torch.no_grad():
        logits = peer(torch.tensor([ids + tokens[:-1]], device=peer.device)).logits[0, len(ids) - 1 :].float()
    behind = (logits.max(1).values - logits[range(len(tokens)), tokens]) / logits.std(1)
    print(f"  {(behind == 0).sum()} tokens are the peer's best; others within {behind.max():.3f} deviations")
    return bool(behind.max() < 0.1)


def llama(folder: Path, target: str, sides: list[str]) -> bool:
    ids, tokens, passed = np.random.default_rng(0).integers(3, 100, PROMPT_TOKENS).tolist(), [], True
    if sides != ["peer"]:
        generator = pipelines.TextGenerator(folder, target=target)
        write = partial(generator, " ".join(f"w{i}" for i in ids), max_new_tokens=NEW_TOKENS, on_text=len)
        greedy, sampled = partial(write, temperature=0), partial(write, temperature=0.6, top_p=0.9, seed=0)
        sampled(max_new_tokens=2)
        tokens = greedy().tokens
    if "ours" in sides:
        passed = report("Llama, greedy", greedy, 1) & report("Llama, top-k 50 and top-p 0.9", sampled, 1)
    if "peer" in sides:
        device, dtype = peer_options(target)
        peer = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, device_map=device)

        def generate(count: int) -> None:
            peer.generate(torch.tensor([ids], device=device), do_sample=False, max_new_tokens=count).cpu()

        generate(1 + PEER_TOKENS)
        first, all_of_them = (milliseconds(partial(generate, count), 1) for count in (1, 1 + PEER_TOKENS))
        print(f"transformers, greedy: {(all_of_them - first) / PEER_TOKENS:.2f} ms a token")
        passed &= not tokens or is_close_to_peer(peer, ids, tokens)
    return passed


def sd15(folder: Path, target: str, sides: list[str]) -> bool:
    import diffusers

    prompt, pictures, passed = "a kiln at dawn", [], True
    if sides != ["peer"]:
        draw = partial(pipelines.Drawer(folder, target=target), prompt, steps=STEPS, seed=0)
        pictures.append(draw())
    if "peer" in sides:
        device, dtype = peer_options(target)
        peer = diffusers.StableDiffusionPipeline.from_pretrained(folder, dtype=dtype).to(device)
        peer.set_progress_bar_config(disable=True)
        side = peer.unet.config.sample_size
        noise = torch.randn(1, 4, side, side, generator=torch.Generator().manual_seed(0)).to(device, dtype)
        theirs = partial(peer, prompt, num_inference_steps=STEPS, latents=noise)
        pictures.append(theirs().images[0])
    if "ours" in sides:
        passed = report("Stable Diffusion", draw, 7)
    if "peer" in sides:
        print(f"diffusers: {milliseconds(theirs, 3):.1f} ms")
    if len(pictures) == 2:
        difference = np.abs(np.asarray(pictures[0], int) - pictures[1]).mean()
        print(f"  the pictures differ by {difference:.2f} of 255 levels on average")
        passed &= bool(difference < 2 < np.std(pictures[1]))
    return passed


LOOPS = {"llama2-7b": (untrained.save_llama2_7b, llama), "sd15": (untrained.save_sd15, sd15)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds each model under its name; both take 19 GB")
    parser.add_argument("--models", nargs="+", choices=LOOPS, default=list(LOOPS))
    parser.add_argument("--target", default="gpu")
    sides, meaning = ["ours", "peer"], "what to time; with none, it only makes, exports and compiles"
    parser.add_argument("--sides", nargs="*", choices=sides, default=sides, help=meaning)
    arguments = parser.parse_args()
    passed = True
    for name in arguments.models:
        (make, measure), folder = LOOPS[name], arguments.folder / name
        if not folder.exists():
            make(folder, peer_options(arguments.target)[0])
            torch.cuda.empty_cache()
        passed &= measure(folder, arguments.target, arguments.sides)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
