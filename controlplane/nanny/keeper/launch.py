"""Starting a task's processes, with its environment and its streams."""

import fcntl
import os
import signal
from collections.abc import Sequence
from pathlib import Path

from controlplane.model.errors import MusterError
from controlplane.nanny.boards import RUN_MARK, Brief, Folder
from controlplane.nanny.keeper.output import Stream
from controlplane.nanny.keeper.tree import Tree
from controlplane.system.files import trouble

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
# Above the descriptors that scripts use for themselves.
LIFELINE = 100
# Python ignores some, and so does a nanny that was started by nohup or in a script's background.
NEVER_IGNORED = tuple(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})


class CannotRun(MusterError):
    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Launcher:
    def __init__(self, brief: Brief, folder: Folder, workdir: str, tree: Tree, base: int) -> None:
        """`base` is a descriptor of the keeper's own working directory."""
        self._order, self._folder, self._workdir, self._tree = brief.order, folder, workdir, tree
        self._base = base
        self._opened: list[int] = []
        self.streams: list[Stream] = []
        name = brief.order.user.name
        self.env = {"PATH": DEFAULT_PATH, "HOME": brief.home, "USER": name, "LOGNAME": name}
        self.env |= brief.order.env
        self.env |= {"PWD": brief.order.in_place or f"{os.getcwd()}/{workdir}", RUN_MARK: brief.order.attempt}
        if brief.order.inputs or brief.order.script:
            names = [brief.order.env[f"MUSTER_INPUT_{number}"] for number in range(brief.order.listed)]
            self.env["MUSTER_INPUT_LIST"] = self.provide("inputs", "".join(f"{name}\n" for name in names))

    def provide(self, name: str, text: str, mode: int = 0o600) -> str:
        """A file for the task, outside its directory."""
        path = self._folder.own / name
        path.write_text(text)
        path.chmod(mode)
        return str(path.absolute())

    def start_command(self) -> int:
        order = self._order
        command = (
            [self.provide("script", order.script, 0o700), *order.command] if order.script else order.command
        )
        try:
            stdin = self._open(
                os.path.join(self._workdir, order.stdin) if order.stdin else os.devnull, os.O_RDONLY
            )
            stdout = self._outlet(order.stdout, self._folder.stdout)
            stderr = stdout if order.one_stream else self._outlet(order.stderr, self._folder.stderr)
        except OSError as error:
            raise CannotRun(f"cannot open {trouble(error)}", 1) from None
        return self.spawn(command, stdin, stdout, stderr)

    def close(self) -> None:
        for stream in self.streams:
            stream.close()
        for descriptor in self._opened:
            os.close(descriptor)

    def spawn(self, command: Sequence[str], stdin: int, stdout: int, stderr: int) -> int:
        # If the keeper is killed, its end of this pipe closes, and the kernel kills the process's group.
        lifeline, keepers_end = os.pipe()
        self._opened.append(keepers_end)
        try:
            pid = self._start(command, {0: stdin, 1: stdout, 2: stderr, LIFELINE: lifeline})
            self._tree.add(pid)
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -pid)
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        finally:
            os.close(lifeline)
        return pid

    def _open(self, path: str, flags: int) -> int:
        self._opened.append(descriptor := os.open(path, flags, 0o666))
        return descriptor

    def _outlet(self, named: str | None, log: str) -> int:
        if named:
            return self._open(
                named, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC * (not self._order.append)
            )
        self.streams.append(stream := Stream(log))
        return stream.inlet

    def _start(self, command: Sequence[str], descriptors: dict[int, int]) -> int:
        """By posix_spawn, at a fraction of Popen's cost. It takes the folder and the PATH from its caller."""
        node = self._order.nodes[self._order.rank]
        try:
            os.chdir(self._workdir)
        except OSError as error:
            raise CannotRun(f"cannot enter {trouble(error)} on {node}; is it shared?", 1) from None
        try:
            os.putenv("PATH", self.env["PATH"])
            return os.posix_spawnp(
                command[0],
                list(command),
                self.env,
                file_actions=[(os.POSIX_SPAWN_DUP2, ours, its) for its, ours in descriptors.items()],
                setsid=True,
                setsigdef=NEVER_IGNORED,
            )
        except (FileNotFoundError, ValueError):  # the latter for an empty name
            pass
        except OSError as error:
            raise CannotRun(f"cannot run {command[0]!r} on {node}: {error.strerror}", 126) from None
        finally:
            os.fchdir(self._base)
            os.putenv("PATH", os.defpath)
        raise CannotRun(self._not_found(command[0], node), 127)

    def _not_found(self, program: str, node: str) -> str:
        if "/" not in program:
            shell = "; it meets no shell, so write sh -c '...'" if " " in program else ""
            return f"command not found on {node}: {program}{shell}"
        if (path := Path(self._workdir, program)).is_file():
            with path.open("rb") as script:
                first_line = script.readline(200).decode(errors="replace").removesuffix("\n")
            return f"the interpreter of {program} is not found on {node}; its first line is {first_line!r}"
        remedy = "" if self._order.in_place or program[0] == "/" else "; give it as an input"
        return f"command not found on {node}: {program}{remedy}"
