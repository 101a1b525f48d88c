"""Finds a script's `#SBATCH` options as sbatch does, and sorts out those that Muster does not act on."""

import re
import shlex
from collections.abc import Iterator

from controlplane.jobspec.reading import Fields, Given, Misread, at
from controlplane.model.errors import BadInput, suggest

MAX_DIRECTIVE = 128 * 1024

# Each option of sbatch: its letter, its name, and `=` if it needs a value.
_HONOURED = """
    a/array= D/chdir= c/cpus-per-task= d/dependency= e/error= x/exclude= export= G/gpus= gpus-per-node=
    gpus-per-task= gres= i/input= J/job-name= mem= mem-per-cpu= mem-per-gpu= cpus-per-gpu= nice no-requeue
    w/nodelist= N/nodes= n/ntasks= ntasks-per-node= tasks-per-node= open-mode= o/output= test-only t/time=
    ignore-pbs parsable Q/quiet v/verbose
"""
# These bear on where or how fast a script runs, or on who is told, but not on what it does.
_IGNORED = """
    A/account= acctg-freq= batch= cluster-constraint= M/clusters= comment= C/constraint= contiguous
    S/core-spec= cores-per-socket= cpu-freq= delay-boot= m/distribution= exclusive B/extra-node-info=
    get-user-env gpu-bind= gpu-freq= gres-flags= hint= kill-on-invalid-dep= L/licenses= mail-type= mail-user=
    mcs-label= mem-bind= mincpus= network= k/no-kill ntasks-per-core= ntasks-per-socket= O/overcommit
    s/oversubscribe p/partition= power= prefer= priority= profile= propagate q/qos= reboot requeue
    reservation= sockets-per-node= spread-job switches= thread-spec= threads-per-core= time-min= tmp=
    use-min-nodes W/wait wait-all-nodes= wckey=
"""
_REFUSED = """
    bb= bbf= b/begin= container= deadline= export-file= gid= gpus-per-socket= H/hold F/nodefile=
    ntasks-per-gpu= signal= uid= wrap=
"""


def _names(table: str) -> set[str]:
    return {word.rpartition("/")[2].rstrip("=") for word in table.split()}


_WORDS = f"{_HONOURED} {_IGNORED} {_REFUSED}".split()
_NEEDS_VALUE = {word.rpartition("/")[2].rstrip("="): word.endswith("=") for word in _WORDS}
_LETTERS = {word[0]: word[2:].rstrip("=") for word in _WORDS if "/" in word}


def read_directives(name: str, script: str, notices: list[str]) -> Fields:
    """By their long names. Of two that are the same, the later wins."""
    found: Fields = {}
    for line, place in _lines(name, script, notices):
        with at(place):
            found |= {option: Given(value, place) for option, value in _options(line)}
    if refused := [option for option in found if option in _names(_REFUSED)]:
        named = ", ".join(f"--{option}" for option in refused)
        raise Misread(found[refused[0]].place, f"{named} cannot be honoured; take it out of the script")
    if ignored := [f"--{option}" for option in found if option in _names(_IGNORED)]:
        notices.append(f"{name}: not honoured here, and so ignored: {', '.join(ignored)}")
    return found


def _lines(name: str, script: str, notices: list[str]) -> Iterator[tuple[str, str]]:
    in_header = True
    passed_over = []
    for number, line in enumerate(script.split("\n"), 1):
        if in_header and line.startswith("#SBATCH"):
            yield line.removeprefix("#SBATCH"), f"{name}:{number}"
        elif re.match(r"\s*#(SBATCH|PBS|BSUB)\s+-", line, re.IGNORECASE):
            passed_over.append(number)
        elif line.strip() and not line.lstrip().startswith("#"):
            in_header = False
    if passed_over:
        notices.append(
            f"{name}:{passed_over[0]}: this and any like it are only comments; a directive starts its line "
            "with #SBATCH, and comes before the first command"
        )


def _options(line: str) -> Iterator[tuple[str, str]]:
    if len(line) > MAX_DIRECTIVE:
        raise BadInput("a directive may have 128K; shorten it")
    try:
        words = iter(shlex.split(line, comments=True))
    except ValueError:
        raise BadInput("a quote or a backslash is left open; close it") from None
    for word in words:
        if word.startswith("--"):
            written, equals, value = word[2:].partition("=")
            option, attached = _long(written), bool(equals)
        elif word.startswith("-") and word[1:2] in _LETTERS:
            # Letters that take no value may be run together, as in -vN2.
            while len(word) > 2 and not _NEEDS_VALUE[_LETTERS[word[1]]] and word[2] in _LETTERS:
                yield _LETTERS[word[1]], ""
                word = f"-{word[2:]}"
            option, value = _LETTERS[word[1]], word[2:]
            attached = bool(value)
        elif word in ("hetjob", "packjob"):
            raise BadInput("a heterogeneous job cannot be honoured; submit its parts separately")
        else:
            raise BadInput(f"{word[:80]!r} is not an option of sbatch; write --NAME=VALUE, with no spaces")
        if _NEEDS_VALUE[option] and not (value := value if attached else next(words, "")):
            raise BadInput(f"--{option} needs a value; write --{option}=VALUE")
        yield option.replace("tasks-per-node", "ntasks-per-node") if option[0] == "t" else option, value


def _long(written: str) -> str:
    """A name may be cut short while it stays unique."""
    fitting = [written] if written in _NEEDS_VALUE else [it for it in _NEEDS_VALUE if it.startswith(written)]
    if len(fitting) != 1:
        remedy = suggest(written[:80], fitting or _NEEDS_VALUE)
        raise BadInput(f"--{written[:80]} is not an option of sbatch; {remedy}")
    return fitting[0]
