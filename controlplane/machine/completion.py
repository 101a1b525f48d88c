"""Has the shells on the head complete `muster`."""

from controlplane.machine.changes import Changes
from controlplane.model.machines import Description

BASH = "/etc/muster/completion.bash"
SCRIPTS = {
    "bash": BASH,
    "zsh": "/usr/local/share/zsh/site-functions/_muster",
    "fish": "/etc/fish/completions/muster.fish",
}
# At login, so that it needs no package bash-completion. Other shells read this file too.
PROFILE = f'if [ -n "${{BASH_VERSION-}}" ] && [ -n "${{PS1-}}" ]; then . {BASH}; fi\n'


def install_completion(description: Description, changes: Changes) -> None:
    if not description.is_head:
        return
    from click import Command, shell_completion  # a node boots without them

    for shell, path in SCRIPTS.items():
        completion = shell_completion.get_completion_class(shell)
        assert completion
        changes.write(path, completion(Command("muster"), {}, "muster", "_MUSTER_COMPLETE").source())
    changes.write("/etc/profile.d/muster-completion.sh", PROFILE)
