"""Makes a Job of an sbatch script: one step that runs in place, with the variables that Slurm would set."""

import os
import pwd
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from controlplane.jobspec.arrays import parse_array
from controlplane.jobspec.assemble import single_step
from controlplane.jobspec.keys import job_name, overlay, read_keys, whole
from controlplane.jobspec.paths import absolute
from controlplane.jobspec.reading import Context, Fields, Given, Misread, Options, Reader, Reading, Source, at
from controlplane.jobspec.sbatch import streams, values
from controlplane.jobspec.sbatch.directives import read_directives
from controlplane.jobspec.sbatch.streams import Symbol
from controlplane.model.errors import BadInput
from controlplane.model.jobs import DISCARD, Job, Step, literal

T = TypeVar("T")

_NO_INDEX = 4294967294  # what Slurm makes of %a outside an array
_SRUN_COMMAND = re.compile(
    r"(?:^|[;&|(`])\s*(?:(?:then|do|else|if|time|exec|nohup|\w+=\S*)\s+)*(?:/\S*/)?srun(?=\s|$)"
)


def recognises(source: Source) -> bool:
    is_named_so = source.path.suffix.lower() in (".sh", ".sbatch", ".slurm")
    return is_named_so or b"#!" in source.data[:5] or b"#SBATCH" in source.data


def read(source: Source, context: Context, options: Options) -> Reading:
    text = source.text()
    if not text.startswith("#!"):
        raise Misread(f"{source.name}:1", "a batch script must start with #! and its shell; add #!/bin/bash")
    if "\r" in text.partition("\n")[0]:
        raise Misread(f"{source.name}:1", "the lines end with a bare carriage return; save them with LF")
    if "\0" in text:
        raise Misread(source.name, "a batch script cannot hold a NUL character; keep binary data in a file")
    script = _Script(source.name, text, context)
    fields = overlay(script.fields(), read_keys(options, context))
    if "in_place" in options:
        if not fields["in_place"].value:
            raise Misread(options["in_place"].place, "an sbatch script always runs in place; leave this out")
        fields["in_place"] = script.folder
    reading = single_step(fields, context, source.path.name, source.name)
    job = reading.job
    under_slurm = (job.dispatcher or context.site.dispatcher) == "slurm"
    if not under_slurm:
        script.check_srun()
    step = script.with_streams(job, job.steps[0])
    variables = _always_set(job, step) | ({} if under_slurm else script.set_by_slurm(job, step))
    job = replace(job, steps=(replace(step, variables=variables),))
    return Reading(job, script.notices + reading.notices, "test-only" in script.directives)


class _Script:
    def __init__(self, name: str, text: str, context: Context) -> None:
        self.name, self.text, self.context = name, text, context
        self.notices: list[str] = []
        self.directives = read_directives(name, text, self.notices)
        self.folder = Given(self.get("chdir", self._existing_folder) or context.folder, self.place("chdir"))

    def get(self, option: str, parse: Callable[[str], T]) -> T | None:
        with at(self.place(option)):
            return parse(self.directives[option].value) if option in self.directives else None

    def place(self, option: str) -> str:
        return self.directives[option].place if option in self.directives else self.name

    def _existing_folder(self, text: str) -> Path:
        if not (folder := absolute(self.context.folder, text)).is_dir():
            raise BadInput(
                f"the folder {folder} does not exist; make it first (a directive expands no $NAME)"
            )
        return folder

    def fields(self) -> Fields:
        """What the directives ask for, as a job file's keys."""
        everything, env = self.get("export", lambda text: values.exported(text, self.context.env)) or (
            True,
            {},
        )
        excluded, chosen = (self.get(option, values.node_names) or [] for option in ("exclude", "nodelist"))
        if len(chosen) > 1:
            raise Misread(
                self.place("nodelist"), "--nodelist can name one node here; use --require with a glob"
            )
        found = self._resources() | {
            "script": self.text,
            "name": self.get("job-name", job_name),
            "array": self.get("array", parse_array),
            "time": self.get("time", values.time_limit),
            "after": self.get("dependency", values.dependencies),
            "priority": self.get("nice", lambda text: -whole(text or "100", -(10**9))),
            "retries": self.get("no-requeue", lambda text: 0),
            "require": (*(f"name!={name}" for name in excluded), *(f"name={name}" for name in chosen)),
            "clean_env": not everything,
            "env": env,
        }
        fields = {key: Given(value, self.name) for key, value in found.items() if value is not None}
        return fields | {"in_place": self.folder}

    def _resources(self) -> dict[str, Any]:
        """Slurm counts over the whole job, and Muster for each node."""
        tasks, each = self.get("ntasks", whole), self.get("ntasks-per-node", whole)
        nodes = self.get("nodes", values.node_count) or (_ceiling(tasks, each) if tasks and each else 1)
        if tasks and each and tasks > nodes * each:
            fault = f"{tasks} tasks do not fit {nodes} nodes at {each} on each; correct one of the three"
            raise Misread(self.place("ntasks"), fault)
        nodes = min(nodes, tasks or nodes)
        ranks = _ceiling(tasks, nodes) if tasks else each or 1
        if tasks and tasks % nodes:
            self.notices.append(
                f"{self.place('ntasks')}: every node gets room for {ranks} of the {tasks} tasks"
            )
        gpus = self._gpus(nodes, ranks)
        slots = gpus * (self.get("cpus-per-gpu", whole) or 0) or ranks * (
            self.get("cpus-per-task", whole) or 1
        )
        memories = {"mem": 1, "mem-per-cpu": slots, "mem-per-gpu": gpus}
        given = [option for option in memories if option in self.directives]
        if len(given) > 1:
            raise Misread(self.place(given[1]), f"--{given[0]} and --{given[1]} exclude each other; keep one")
        memory = sum((self.get(option, values.memory) or 0) * memories[option] for option in given)
        if given and not memory:
            self.notices.append(
                f"{self.place(given[0])}: no memory is set aside for this job, and none limits it"
            )
        if max(slots, gpus) > 10**9 or memory > 2**53:
            raise BadInput("the script asks for more than any node has; check its numbers")
        ranks_if_many = ranks if ranks * nodes > 1 else None
        return {"nodes": nodes, "slots": slots, "ranks": ranks_if_many, "gpus": gpus, "memory": memory}

    def _gpus(self, nodes: int, ranks: int) -> int:
        per_node = [0]
        for option in ("gres", "gpus-per-node", "gpus-per-task", "gpus"):
            count, kinds = self.get(option, values.gres_gpus if option == "gres" else values.gpu_count) or (
                0,
                [],
            )
            per_node.append(
                {"gpus-per-task": count * ranks, "gpus": _ceiling(count, nodes)}.get(option, count)
            )
            if kinds:
                ignored = f"the type of GPU ({', '.join(kinds)}) is ignored"
                self.notices.append(f"{self.place(option)}: {ignored}; choose nodes with --require")
        return max(per_node)

    def check_srun(self) -> None:
        """A call is refused. A mere mention may be harmless, as in a test of whether there is an srun."""
        mention = None
        for number, line in enumerate(self.text.split("\n"), 1):
            if "srun" in line:
                code = re.sub(r"(^|\s)#.*", "", line[:4096])
                if _SRUN_COMMAND.search(re.sub(r"'[^']*'|\"[^\"`(]*\"", "", code)):
                    fault = (
                        "srun works only under the slurm dispatcher; run the program itself, or with mpirun"
                    )
                    raise Misread(f"{self.name}:{number}", fault)
                mention = mention or (number if re.search(r"\bsrun\b", code) else None)
        if mention:
            self.notices.append(f"{self.name}:{mention}: srun works only under the slurm dispatcher")

    def with_streams(self, job: Job, step: Step) -> Step:
        job_id = Symbol(_job_id(step))
        symbols: dict[str, str | int | Symbol] = {
            "%": "%",
            "A": Symbol("${MUSTER_JOB}"),
            "a": Symbol("${MUSTER_INDEX}") if step.array else _NO_INDEX,
            "J": job_id,
            "j": job_id,
            "N": Symbol("${MUSTER_NODE}"),
            "n": 0,
            "s": "batch",
            "t": 0,
            "u": _user(),
            "x": job.name,
        }

        def pattern(option: str, default: str, check: Callable[[streams.Pattern], None]) -> streams.Pattern:
            with at(self.place(option)):
                check(
                    found := streams.parse_pattern(
                        self.get(option, str) or default, self.folder.value, symbols
                    )
                )
                return found

        stdin = pattern("input", DISCARD, streams.check_stdin)
        stdout = pattern("output", "slurm-%A_%a.out" if step.array else "slurm-%j.out", streams.check_log)
        stderr = pattern("error", "", streams.check_log) if "error" in self.directives else stdout
        if (mode := self.get("open-mode", str.lower) or "truncate") not in ("append", "truncate"):
            raise Misread(self.place("open-mode"), f"{mode[:80]!r} is not a mode; write append or truncate")
        if mode == "append" or any(stream.is_padded for stream in (stdin, stdout, stderr)):
            return replace(
                step, script=streams.redirected(self.text, stdin, stdout, stderr, mode == "append")
            )
        given_stdin = stdin.template if "input" in self.directives else None
        return replace(step, stdin=given_stdin, stdout=stdout.template, stderr=stderr.template)

    def set_by_slurm(self, job: Job, step: Step) -> dict[str, str]:
        ranks = step.ranks or 1
        tasks = self.get("ntasks", whole) or ranks * step.nodes
        repeated = f"(x{step.nodes})" if step.nodes > 1 else ""
        variables: dict[str, object] = {
            "SLURM_JOB_ID": _job_id(step),
            "SLURM_JOB_NAME": literal(job.name),
            "SLURM_JOB_USER": literal(_user()),
            "SLURM_SUBMIT_HOST": literal(os.uname().nodename),
            "SLURM_JOB_NODELIST": "${MUSTER_NODES}",
            "SLURMD_NODENAME": "${MUSTER_NODE}",
            "SLURM_JOB_NUM_NODES": step.nodes,
            "SLURM_CPUS_ON_NODE": step.slots,
            "SLURM_JOB_CPUS_PER_NODE": f"{step.slots}{repeated}",
            "SLURM_TASKS_PER_NODE": f"{ranks}{repeated}",
            "SLURM_PROCID": 0,
            "SLURM_LOCALID": 0,
            "SLURM_NODEID": 0,
            # Seeing these variables, Open MPI would start its ranks with srun.
            **dict.fromkeys(("OMPI_MCA_ras", "OMPI_MCA_plm", "PRTE_MCA_ras", "PRTE_MCA_plm"), "^slurm"),
        }
        # Slurm sets each of these only if it was asked for.
        asked = self.directives.keys()
        if asked & {"ntasks", "ntasks-per-node"}:
            variables["SLURM_NTASKS"] = tasks
        if "ntasks-per-node" in asked:
            variables["SLURM_NTASKS_PER_NODE"] = self.get("ntasks-per-node", whole)
        if "cpus-per-task" in asked:
            variables["SLURM_CPUS_PER_TASK"] = step.slots // ranks
        if "mem-per-cpu" in asked:
            variables["SLURM_MEM_PER_CPU"] = _ceiling(step.memory // step.slots, 2**20)
        elif step.memory:
            variables["SLURM_MEM_PER_NODE"] = _ceiling(step.memory, 2**20)
        if step.gpus:
            variables["SLURM_GPUS_ON_NODE"] = step.gpus
        for option in asked & {"gpus", "gpus-per-node", "gpus-per-task"}:
            variables[f"SLURM_{option.upper().replace('-', '_')}"] = self.get(option, literal)
        older = {"JOBID": "JOB_ID", "NODELIST": "JOB_NODELIST", "NNODES": "JOB_NUM_NODES", "NPROCS": "NTASKS"}
        variables |= {f"SLURM_{old}": variables.get(f"SLURM_{new}") for old, new in older.items()}
        return {name: str(value) for name, value in variables.items() if value is not None}


def _always_set(job: Job, step: Step) -> dict[str, str]:
    """A real Slurm knows neither the array's indices nor the folder of submission."""
    variables = {"SLURM_SUBMIT_DIR": literal(job.folder)}
    if step.array:
        variables |= {
            "SLURM_ARRAY_JOB_ID": "${MUSTER_JOB}",
            "SLURM_ARRAY_TASK_ID": "${MUSTER_INDEX}",
            "SLURM_ARRAY_TASK_COUNT": str(step.size),
            "SLURM_ARRAY_TASK_MIN": str(step.array[0].first),
            "SLURM_ARRAY_TASK_MAX": str(max(span.last for span in step.array)),
            "SLURM_ARRAY_TASK_STEP": str(step.array[0].stride if len(step.array) == 1 else 1),
        }
    return variables


def _job_id(step: Step) -> str:
    """In Slurm each task of an array has a number of its own, and scripts name scratch folders by it."""
    return "${MUSTER_JOB}0000${MUSTER_INDEX}" if step.array or step.parts else "${MUSTER_JOB}"


def _user() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def _ceiling(amount: int, divisor: int) -> int:
    return -(-amount // divisor)


reader = Reader(recognises, read)
