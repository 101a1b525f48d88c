"""Where a script's standard streams go: sbatch's file name patterns."""

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from controlplane.jobspec.paths import absolute, check_writable
from controlplane.jobspec.shell import SIDE_FOLDER, write_file
from controlplane.model.errors import BadInput
from controlplane.model.jobs import DISCARD, literal

MAX_WIDTH = 10  # Slurm pads no further


class Symbol(NamedTuple):
    template: str
    width: int = 0


class Pattern(NamedTuple):
    """An absolute path, as plain text and the symbols that only a task can fill in."""

    pieces: tuple[str | Symbol, ...]

    @property
    def is_padded(self) -> bool:
        return any(isinstance(piece, Symbol) and piece.width for piece in self.pieces)

    @property
    def template(self) -> str:
        return "".join(literal(piece) if isinstance(piece, str) else piece.template for piece in self.pieces)

    @property
    def shell_word(self) -> str:
        def word(piece: str | Symbol) -> str:
            if isinstance(piece, str):
                return shlex.quote(piece)
            return (
                f'"$(printf %0{piece.width}d "{piece.template}")"' if piece.width else f'"{piece.template}"'
            )

        return "".join(map(word, self.pieces))


def parse_pattern(text: str, folder: Path, symbols: dict[str, str | int | Symbol]) -> Pattern:
    if text.lower() == "none":
        return Pattern((DISCARD,))
    pieces: list[str | Symbol] = ["" if text.startswith("/") else f"{folder}/"]
    # A backslash anywhere turns the symbols off.
    for part in [text.replace("\\", "")] if "\\" in text else re.split("(%[0-9]{0,3}[%A-Za-z])", text):
        is_symbol = "\\" not in text and re.fullmatch("%[0-9]{0,3}.", part) and part[-1] in symbols
        piece = symbols[part[-1]] if is_symbol else part
        width = min(int(part[1:-1] or 0), MAX_WIDTH) if is_symbol and part[-1] != "N" else 0
        if isinstance(piece, Symbol):
            pieces += [piece._replace(width=width), ""]
        else:
            pieces[-1] = f"{pieces[-1]}{str(piece).zfill(width) if isinstance(piece, int) else piece}"
    head, _, tail = str(pieces[0]).rpartition("/")
    pieces[0] = f"{str(absolute(folder, head or '/')).rstrip('/')}/{tail}"
    return Pattern(tuple(pieces))


def check_log(pattern: Pattern) -> None:
    """Slurm makes no folder for a log, and fails such a job without a word."""
    start = str(pattern.pieces[0])
    folder = Path(start.rpartition("/")[0] or "/")
    if pattern.pieces == (DISCARD,):
        return
    if not folder.is_dir():
        raise BadInput(f"the folder {folder} does not exist, so the log cannot be opened; make it first")
    if len(pattern.pieces) == 1 and Path(start).is_dir():
        raise BadInput(f"{start} is a folder; name a file, such as slurm-%j.out")
    check_writable(folder)


def check_stdin(pattern: Pattern) -> None:
    if len(pattern.pieces) == 1 and not os.access(str(pattern.pieces[0]), os.R_OK):
        raise BadInput(f"the standard input {pattern.pieces[0]} cannot be read; check the path")


def redirected(script: str, stdin: Pattern, stdout: Pattern, stderr: Pattern, append: bool) -> str:
    """A script that opens the streams itself, for what a template cannot say: padding, and appending."""
    write = ">>" if append else ">"
    errors = "2>&1" if stderr == stdout else f"2{write}{stderr.shell_word}"
    copy = f"{SIDE_FOLDER}/slurm_script"
    return (
        f"#!/bin/sh\nset -e\n{write_file(copy, script)}chmod 700 {copy}\n"
        f'exec {copy} "$@" <{stdin.shell_word} {write}{stdout.shell_word} {errors}\n'
    )
