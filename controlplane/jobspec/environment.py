"""The part of the submitter's environment that is still true on another host."""

import re
from collections.abc import Mapping

from controlplane.jobspec.reading import sendable
from controlplane.model.errors import BadInput

_OF_THE_HOST = "HOST HOSTNAME HOSTTYPE MACHTYPE OSTYPE TMPDIR TMP TEMP"
_OF_THE_LOGIN = """
    _ PWD OLDPWD SHLVL MAIL COLUMNS LINES REMOTEHOST SSH_.* SUDO_.* KRB5CCNAME GPG_TTY GPG_AGENT_INFO
    DISPLAY WAYLAND_DISPLAY XAUTHORITY WINDOWID SESSION_MANAGER DBUS_.* TMUX TMUX_PANE STY WINDOW
    XDG_(RUNTIME_DIR|SESSION_.*|SEAT.*|VTNR) INVOCATION_ID JOURNAL_STREAM
    NOTIFY_SOCKET LISTEN_(FDS|PID|FDNAMES)
"""
_OF_AN_ENCLOSING_JOB = """
    MUSTER_(?!DIR$).* SLURM_(?!CONF$|CONF_SERVER$).* SLURMD_.* OMP_NUM_THREADS
    PMIX?_(?!MCA_).* OMPI_COMM_WORLD_.* (CUDA|ROCR|HIP)_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
"""
_LEFT_BEHIND = re.compile("|".join(f"{_OF_THE_HOST} {_OF_THE_LOGIN} {_OF_AN_ENCLOSING_JOB}".split()))


def inherited(env: Mapping[str, str], notices: list[str]) -> dict[str, str]:
    kept = {}
    for name, value in env.items():
        if name and "=" not in name and not _LEFT_BEHIND.fullmatch(name):
            try:
                kept[sendable(name)] = sendable(value)
            except BadInput:
                notices.append(f"the variable {name!a} is not UTF-8, so tasks do not get it")
    return kept
