"""Joining the results of earlier steps into one bundle for the next."""

import os
import tarfile
from collections import Counter
from pathlib import Path

from controlplane.dispatch.courier import Combine, Receipt, labelled
from controlplane.system.files import trouble


def combine(request: Combine) -> Receipt:
    try:
        _write(request, _names_used_twice(request))
    except OSError as error:
        return Receipt(failure=trouble(error))
    except tarfile.TarError as error:
        return Receipt(failure=str(error))
    return Receipt()


def _names_used_twice(request: Combine) -> set[str]:
    uses: Counter[str] = Counter()
    folders = set()
    for results in request.results.values():
        with tarfile.open(results, "r:") as source:
            for member in source:
                name = os.path.normpath(member.name)
                folders |= {name} if member.isdir() else set(map(str, Path(name).parents))
                uses[name] += not member.isdir()
    return {name for name, count in uses.items() if count + (name in folders) > 1}


def _write(request: Combine, used_twice: set[str]) -> None:
    """Each such file gets its task's label. If one kept the name, a reader would take it for all."""
    with tarfile.open(request.target, "w:", format=tarfile.PAX_FORMAT, copybufsize=2**20) as bundle:  # type: ignore[call-overload]
        for task, results in request.results.items():
            with tarfile.open(results, "r:") as source:
                for member in source:
                    content = source.extractfile(member) if member.isreg() else None
                    member.pax_headers = {}
                    if not member.isdir() and os.path.normpath(member.name) in used_twice:
                        member.name = labelled(member.name, task)
                    if member.islnk() and os.path.normpath(member.linkname) in used_twice:
                        member.linkname = labelled(member.linkname, task)
                    bundle.addfile(member, content)
