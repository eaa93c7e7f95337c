"""What the command lines of the pipelines and the zoo share."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from .._errors import Error
from ._extra import needing_the_extra


def add_choice(parser: argparse.ArgumentParser, name: str, **choices: str) -> None:
    """Flags that exclude each other, each of which sets `name` to its own name."""
    group = parser.add_mutually_exclusive_group()
    for choice, meaning in choices.items():
        group.add_argument(f"--{choice}", dest=name, action="store_const", const=choice, help=meaning)


def add_target(parser: argparse.ArgumentParser) -> None:
    add_choice(parser, "target", gpu="run on the GPU (the default, if there is one)", cpu="run on the CPU")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"graphkiln: warning: {message}", file=sys.stderr)


def run(parser: argparse.ArgumentParser, words: Sequence[str] | None) -> int:
    """Calls the chosen command's `action` with the other options by name, and gives the exit code."""
    options = vars(parser.parse_args(words))
    try:
        with warnings.catch_warnings(), needing_the_extra():
            warnings.showwarning = _show_warning
            return int(options.pop("action")(**options) or 0)
    except Error as error:
        print(f"graphkiln: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # The reader, such as `head`, has had enough. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
