"""A real sshd and a real Slurm, each started from a folder of its own."""

import getpass
import os
import pwd
import socket
import subprocess
from contextlib import suppress

import psutil

from tests.local_cluster import alive, until


def end(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    until(lambda: not any(alive(process.pid) for process in processes))


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


class Sshd:
    """On loopback. It stands for the machines s1 and s2."""

    def __init__(self, folder):
        self.folder, self.scratch, self.process = folder, folder / "scratch", None
        shell = pwd.getpwuid(os.getuid()).pw_shell
        assert not shell.endswith(("nologin", "false")), "sshd runs nothing for a user with no login shell"
        self.scratch.mkdir(parents=True)
        self.scratch.chmod(0o1777)
        with socket.create_server(("127.0.0.1", 0)) as vacant:
            self.port = vacant.getsockname()[1]
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {self.make_key('host')}")
        self.make_key("key")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\n"
            f"AuthorizedKeysFile {folder}/key.pub\n"
            "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"SetEnv HOME={folder}\n"  # away from this user's startup files
        )

    def make_key(self, name):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], check=True)
        return (self.folder / f"{name}.pub").read_text()

    def settings(self):
        return {
            "dispatcher": "ssh",
            "ssh_key": self.folder / "key",
            "ssh_known_hosts": self.folder / "known_hosts",
            "ssh_login": getpass.getuser(),
            "ssh_port": self.port,
            "ssh_scratch": self.scratch,
        }

    def start(self):
        command = ["/usr/sbin/sshd", "-D", "-f", self.folder / "sshd_config", "-E", self.folder / "log"]
        if os.geteuid() == 0:  # it then wants a /run/sshd
            own_run = 'mount -t tmpfs tmpfs /run && mkdir -m 755 /run/sshd && exec "$@"'
            command = ["unshare", "--mount", "sh", "-c", own_run, "sh", *command]
        self.process = subprocess.Popen(command)
        until(lambda: psutil.Process(self.process.pid).net_connections())

    def stop(self):
        """With its connections. Tasks have left its family by then."""
        if self.process and self.process.poll() is None:
            end(family(self.process.pid))
            self.process.wait()


SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
SlurmdSpoolDir={folder}/%n
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
ReturnToService=2
NodeName=c[1-2] NodeHostname=localhost Port=[7001-7002] CPUs=2 RealMemory=1000
PartitionName=all Nodes=ALL Default=YES
"""
# Slurm looks no name up unless there is an address other than loopback. This one leads nowhere.
NETWORK = """
ip link set lo up
ip link add one type veth peer name other
ip address add 192.0.2.1/32 dev one
hostname localhost
echo ready
exec sleep infinity
"""


class Slurm:
    """With the nodes c1 and c2, in a network namespace that has no way out."""

    def __init__(self, folder):
        self.folder, self.scratch, self.daemons = folder, folder / "spool", {}
        self.scratch.mkdir(parents=True)
        self.scratch.chmod(0o1777)
        (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder))
        (folder / "munge.key").touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "bin").mkdir()
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{folder}/bin:{os.environ['PATH']}"}

    def settings(self):
        return {"dispatcher": "slurm", "slurm_spool": self.scratch}

    def start(self):
        holder = subprocess.Popen(["unshare", "--net", "--uts", "sh", "-ec", NETWORK], stdout=subprocess.PIPE)
        self.daemons["namespace"] = holder
        with holder.stdout:
            assert holder.stdout.readline() == b"ready\n"
        self.inside = ["nsenter", f"--target={holder.pid}", "--net", "--uts"]
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        self.spawn(
            "munged", "/usr/sbin/munged", "-F", "--force", f"--socket={self.folder}/munge.socket", *files
        )
        until((self.folder / "munge.socket").exists)
        self.start_controller()
        for node in ("c1", "c2"):
            self.start_node(node)
        until(lambda: self.run("sinfo", "-hNo", "%T", check=False).split() == ["idle"] * 2)

    def start_controller(self):
        self.spawn("slurmctld", "/usr/sbin/slurmctld", "-D")
        until(lambda: self.run("ss", "-Hltn", "sport = 6817"))

    def start_node(self, node):
        self.spawn(node, "/usr/sbin/slurmd", "-D", "-N", node)

    def spawn(self, name, *command):
        with (self.folder / "output").open("a") as log:
            self.daemons[name] = subprocess.Popen(
                [*self.inside, *command], env=os.environ | self.env, cwd="/", stdout=log, stderr=log
            )

    def run(self, *command, check=True, cwd="/"):
        done = subprocess.run(
            [*self.inside, *command], env=os.environ | self.env, cwd=cwd, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def halt(self, name):
        self.daemons[name].terminate()
        self.daemons.pop(name).wait()

    def stop(self):
        """Also the steps, which have left their slurmd's family but not its namespace."""
        namespace, found = os.stat(f"/proc/{self.daemons['namespace'].pid}/ns/net"), []  # noqa: PTH116
        assert not os.path.samestat(namespace, os.stat("/proc/self/ns/net"))  # noqa: PTH116
        for process in psutil.process_iter():
            with suppress(OSError):
                if os.path.samestat(namespace, os.stat(f"/proc/{process.pid}/ns/net")):  # noqa: PTH116
                    found.append(process)
        end(found)
        for daemon in self.daemons.values():
            daemon.wait()
