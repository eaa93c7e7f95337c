"""Text, transcripts, pictures and answers from a model's hub name or folder."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .. import pipelines
from . import _console
from ._files import read_bytes, read_text

# Each command reads its inputs and checks its destination first, as loading a model can take minutes.


def _generate(model: str, prompt: str, **options: Any) -> None:
    prompt = read_text(prompt) if prompt == "-" else prompt
    pipelines.generate(model, prompt, on_text=lambda text: print(text, end="", flush=True), **options)
    print()


def _transcribe(model: str, audio: str, timestamps: bool = False, **options: Any) -> None:
    from ._audio import check_recording

    def show(phrase: pipelines.Phrase) -> None:
        times = f"[{phrase.start:7.2f} - {phrase.end:7.2f}] " if timestamps else ""
        print(times + phrase.text, flush=True)

    recording = sys.stdin.buffer.read() if audio == "-" else audio
    if not isinstance(recording, bytes) and not Path(audio).is_file():  # A pipe can be read only once.
        recording, _ = read_bytes(audio, "recording")
    check_recording(recording)
    pipelines.transcribe(model, recording, timestamps=timestamps, on_phrase=show, **options)


def _draw(model: str, prompt: str, output: Path, **options: Any) -> None:
    from ._pictures import check_destination, read_picture, write_picture
    from ._progress import counter

    check_destination(output)
    options |= {name: read_picture(options[name]) for name in ("canny", "control_image") if name in options}
    with counter("step") as count:
        picture = pipelines.draw(model, prompt, on_step=count, **options)
    write_picture(picture, output)
    print(f"Wrote {output} ({picture.width}x{picture.height}, seed {picture.info['seed']})")


def _classify(model: str, picture: str, **options: Any) -> None:
    from ._pictures import read_picture

    for found in pipelines.classify(model, read_picture(picture), **options):
        print(f"{found.score:6.1%}  {found.label}")


def _find(pipeline: Callable[..., Any], describe: Callable[[Any], str]) -> Callable[..., None]:
    def command(model: str, picture: str, output: Path, **options: Any) -> None:
        from ._pictures import check_destination, read_picture, write_picture

        check_destination(output)
        findings = pipeline(model, read_picture(picture), **options)
        print("\n".join(map(describe, findings.found)) or "Found nothing: try a lower --threshold")
        write_picture(findings.picture, output)
        print(f"Wrote {output}")

    return command


def _describe_object(found: pipelines.Detection) -> str:
    return f"{found.score:6.1%}  {found.label}  [{', '.join(str(round(side)) for side in found.box)}]"


def _describe_region(found: pipelines.Region) -> str:
    score = "" if found.score is None else f" (score {found.score:.1%})"
    return f"{found.mask.mean():6.1%} of the picture  {found.label}{score}"


def _answer(model: str, question: str, context: str | None, context_file: str = "-", **options: Any) -> None:
    found = pipelines.answer(
        model, question, read_text(context_file) if context is None else context, **options
    )
    print(found.text or "(no answer)")
    print(f"score {found.score:.1%}, characters {found.start} to {found.end}", file=sys.stderr)


def _add_generate(add: Callable[..., object]) -> None:
    add("prompt", help="the text to continue or answer; - reads it from standard input")
    add("--max-new-tokens", type=int, metavar="N", help="default: 256")
    add("--temperature", type=float, help="0 takes the likeliest token; default: the model's")
    add("--top-k", type=int, metavar="K", help="draw among the K likeliest tokens; 0 for all")
    add("--top-p", type=float, metavar="P", help="draw among the likeliest tokens that add up to P")
    add("--min-p", type=float, metavar="P", help="leave out tokens under P times as likely as the best")
    add(
        "--repetition-penalty", type=float, metavar="X", help="above 1, discourages tokens that have occurred"
    )
    add("--seed", type=int, help="makes the draws repeat")
    add("--chat", action=argparse.BooleanOptionalAction, help="use the chat template; default: if it has one")
    add("--system", metavar="TEXT", help="a system prompt")


def _add_transcribe(add: Callable[..., object]) -> None:
    add("audio", help="a recording, in any usual format and of any length; - reads standard input")
    add("--language", help="a code or a name, such as de or German; default: detected")
    add("--translate", action="store_true", help="translate into English")
    add("--timestamps", action="store_true", help="show when each phrase starts and ends")


def _add_output(add: Callable[..., object]) -> None:
    add("-o", "--output", type=Path, default=Path("out.png"), metavar="FILE", help="default: out.png")


def _add_draw(add: Callable[..., object]) -> None:
    add("prompt", help="what to draw")
    _add_output(add)
    add("--negative-prompt", metavar="TEXT", help="what to steer away from")
    add("--seed", type=int, help="default: a random one, which is printed")
    add("--steps", type=int, metavar="N", help="default: 50, or 28 for Stable Diffusion 3")
    add(
        "--guidance", type=float, metavar="X", help="how closely to follow the prompt; 1 or less turns it off"
    )
    add("--width", type=int, metavar="PIXELS", help="default: the model's, or the control picture's")
    add("--height", type=int, metavar="PIXELS")
    add("--scheduler", metavar="CLASS", help="one of diffusers', such as EulerDiscreteScheduler")
    add("--refiner", metavar="MODEL", help="the refiner that follows Stable Diffusion XL")
    add("--refiner-start", type=float, metavar="SHARE", help="where it takes over; default: 0.8")
    add("--controlnet", metavar="MODEL", help="a ControlNet")
    add("--canny", metavar="PICTURE", help="a photograph whose edges the ControlNet follows")
    add("--control-image", metavar="PICTURE", help="a picture that it follows as it is, such as ready edges")
    add("--control-scale", type=float, metavar="X", help="its strength; default: 1")
    add("--no-safety-checker", dest="safety_checker", action="store_false", help="skip the model's checker")


def _add_classify(add: Callable[..., object]) -> None:
    add("picture")
    add("--top-k", type=int, metavar="K", help="how many labels to show; default: 5")


def _add_finder(add: Callable[..., object]) -> None:
    add("picture")
    _add_output(add)
    add("--threshold", type=float, help="the least score of an object")


def _add_answer(add: Callable[..., object]) -> None:
    add("question")
    add("context", nargs="?", default=None, help="the text that holds the answer; default: standard input")
    add("--context-file", metavar="FILE", help="read that text from a file")
    add("--max-answer-tokens", type=int, metavar="N", help="default: 15")
    add("--allow-no-answer", action="store_true", help="for models trained on SQuAD 2")


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m graphkiln.pipelines", description=__doc__, allow_abbrev=False
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose, add_options, action in (
        ("generate", "continue or answer a text, with a causal language model", _add_generate, _generate),
        ("transcribe", "write down speech, with Whisper", _add_transcribe, _transcribe),
        ("draw", "draw a picture, with Stable Diffusion", _add_draw, _draw),
        ("classify", "say what a picture shows", _add_classify, _classify),
        ("detect", "draw boxes around objects", _add_finder, _find(pipelines.detect, _describe_object)),
        ("segment", "colour a picture's regions", _add_finder, _find(pipelines.segment, _describe_region)),
        ("answer", "find the answer to a question in a text", _add_answer, _answer),
    ):
        # An option that is not given is left to the default of the Python call.
        command = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        command.set_defaults(action=action)
        command.add_argument("model", help="a hub name, or a folder with PyTorch weights or ONNX files")
        add_options(command.add_argument)
        _console.add_target(command)
        precisions = {
            "fp32": "the default on the CPU",
            "fp16": "the default on a GPU",
            "bf16": "if fp16 overflows",
        }
        _console.add_choice(command, "precision", **precisions)
    return _console.run(parser, words)


if __name__ == "__main__":
    sys.exit(main())
