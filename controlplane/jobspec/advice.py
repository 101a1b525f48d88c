"""What a job will probably trip over. It may be meant, so none of it is refused."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice, pairwise
from pathlib import Path, PurePosixPath

from controlplane.model.jobs import Job, Step

MAX_WORDS = 200
MAX_ADVICE = 3


def advice(job: Job) -> list[str]:
    staged = [step for step in job.steps if not step.in_place and not step.script]
    found = (text for step in staged for text in _advise(step, Path(job.folder)))
    return list(islice(dict.fromkeys(found), MAX_ADVICE))


def _advise(step: Step, folder: Path) -> Iterator[str]:
    inputs = {item.name: item.path for item in step.task_inputs(0)}
    renamed = {path: name for name, path in inputs.items()}
    made = [*(output.pattern for output in step.outputs or ()), *step.checkpoint]
    for position, word in enumerate(_words(step.command)):
        path = PurePosixPath(word)
        if path.is_absolute() or not path.parts or ".." in path.parts:
            continue
        if path.parts[0] in inputs:
            if original := inputs.get(str(path)):
                yield from _about_a_script(word, original, is_program=position == 0)
        elif name := renamed.get(str(folder / path)):
            yield f"the task has {word} as {name}; call it that, or make {path.parts[0]}/ the input"
        # An earlier step may make it, and a program with no slash comes from PATH.
        elif not step.after and (position or "/" in word):
            is_made = any(fnmatchcase(str(path), pattern) for pattern in made)
            if not is_made and os.path.lexists(folder / path):
                yield f"the task will not find {word} in its fresh directory; make {path.parts[0]} an input"


def _words(command: tuple[str, ...]) -> list[str]:
    """As a shell would split a line for `sh -c`, less the files that it writes."""
    if command[:2] not in (("sh", "-c"), ("bash", "-c")) or not command[2:]:
        return list(command[:MAX_WORDS])
    lexer = shlex.shlex(command[2], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(islice(lexer, MAX_WORDS))
    except ValueError:
        return []
    return [word for before, word in pairwise(["", *words]) if not before.endswith(">")]


def _about_a_script(word: str, original: str, is_program: bool) -> Iterator[str]:
    if not (is_program or word.endswith(".sh")):
        return
    with suppress(OSError), Path(original).open("rb") as file:
        first_line = file.readline(4096)
        if is_program and "/" not in word:
            yield f"a program named {word} is looked for in PATH; for the input, write ./{word}"
        elif is_program and not os.access(original, os.X_OK):
            yield f"{word} is not executable; run `chmod +x` on it, or put its interpreter before it"
        if first_line.endswith(b"\r\n") and (first_line.startswith(b"#!") or word.endswith(".sh")):
            yield f"{word} has Windows line ends, which will break it; save it with LF, or run dos2unix on it"
