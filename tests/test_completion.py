"""Completion, by the scripts that the head gets, in the real shells."""

import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from controlplane.machine.changes import Changes
from controlplane.machine.completion import SCRIPTS, install_completion
from controlplane.model.machines import Cluster, Description, Machine

# Each prints what is offered for the line in $1, by the script in $0. zsh's widgets are stood in for.
SHELLS = {
    "bash": (
        'source "$0"; read -ra COMP_WORDS <<<"$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n'
        '_muster_completion muster; printf "%s\\n" "${COMPREPLY[@]}"'
    ),
    "zsh": (
        "compdef() { }; compadd() { print -l ${(P)@[-1]} }; _describe() { print -l ${${(P)@[3]}%%:*} }\n"
        'source "$0"; words=(${=1}); CURRENT=$#words; _muster_completion; true'
    ),
    "fish": "source $argv[1]; complete --do-complete $argv[2] | cut -f 1",
}


@pytest.fixture(params=SHELLS)
def offered(request, cluster, tmp_path):
    head = Description(cluster=Cluster(name="c", head="n0", addresses={}), machine=Machine(name="n0"))
    install_completion(head, changes := Changes(root=tmp_path))
    shell = request.param

    def complete(line, **variables):
        env = cluster.env | {"PATH": f"{Path(sys.executable).parent}:/usr/bin", "HOME": str(tmp_path)}
        alone = ["--no-config"] * (shell == "fish")
        command = [shell, *alone, "-c", SHELLS[shell], changes.path(SCRIPTS[shell]), line]
        done = subprocess.run(command, env=env | variables, capture_output=True, text=True, cwd=tmp_path)
        assert done.stderr == ""
        return done.stdout.split()

    return complete


def test_a_shell_completes_commands_nodes_and_jobs(offered, cluster, tmp_path):
    job = cluster.muster("submit", "--name", "a: b,c", "--", "true").stdout.strip()
    assert offered("muster blackl") == ["blacklist"]
    assert offered("muster drain n") == ["n1", "n2"]
    assert job in offered(f"muster logs {job[0]}")
    assert offered("muster why 1", MUSTER_DIR=str(tmp_path)) == []


def test_bash_still_completes_file_names(cluster):
    (cluster.cwd / "job.yml").touch()
    env = cluster.env | {"PATH": f"{Path(sys.executable).parent}:/usr/bin", "TERM": "dumb", "HISTFILE": ""}
    with pexpect.spawn("bash --norc", cwd=cluster.cwd, env=env, encoding="utf-8", timeout=60) as bash:
        bash.sendline('eval "$(_MUSTER_COMPLETE=bash_source muster)"')
        for line in ("muster submit ", "muster run --input ", "muster submit -- cat "):
            # Tab, and then the line is made into one that prints itself.
            bash.sendline(f"{line}jo\t\x01printf '<%s>' ")
            bash.expect(r"<(jo[\w.]*)>")
            assert bash.match[1] == "job.yml"
