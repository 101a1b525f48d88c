"""The two ways in: a command with options, and a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from controlplane.jobspec.assemble import single_step
from controlplane.jobspec.keys import read_keys, typed_options
from controlplane.jobspec.reading import Context, Reader, Reading, Source, at, sendable
from controlplane.model.errors import BadInput
from controlplane.model.units import format_size

MAX_FILE = 8 * 2**20


def command_job(
    command: Sequence[str], options: Mapping[str, object] | None = None, context: Context | None = None
) -> Reading:
    """`options` has a job file's keys, with values as they were typed."""
    context = context or Context()
    if not command:
        raise BadInput("there is no command to run; put one after --, as in: muster run -- hostname")
    if context.entities:
        raise BadInput("--entities fills in a SUMS template; leave it out with a command")
    typed = typed_options({**(options or {}), "command": command}, context.folder)
    return single_step(read_keys(typed, context), context, Path(command[0]).name, "the command")


def read_job(
    path: str | Path, context: Context | None = None, options: Mapping[str, object] | None = None
) -> Reading:
    """`options` override the file, for every step."""
    from controlplane.system import plugins  # slow to import, and a command does without it

    context = context or Context()
    with at("the job file"), (context.folder / sendable(str(path))).open("rb") as file:
        source = Source(str(path), context.folder / path, file.read(MAX_FILE + 1))
    with at(source.name):
        if len(source.data) > MAX_FILE:
            raise BadInput(f"a job file may have {format_size(MAX_FILE)}; name many inputs with a glob")
        for name in context.site.readers:
            reader: Reader = plugins.load("readers", name)
            if not reader.recognises(source):
                continue
            if context.entities and not reader.takes_entities:
                raise BadInput("--entities fills in a SUMS template, and this is not one; leave it out")
            return reader.read(source, context, typed_options(options or {}, context.folder))
        raise BadInput(
            f"this is not a kind of job file that this cluster reads ({', '.join(context.site.readers)}); "
            "to run it as a command, put -- before it"
        )
