"""`muster exec` against a real sshd on loopback, which stands for every node."""

import getpass
import json
import random
import signal
import socket
import subprocess
import sys
from base64 import b64decode

import paramiko
import psutil
import pytest
import yaml
from click.testing import CliRunner

from controlplane.cli import main
from controlplane.model.errors import MusterError
from controlplane.remote.fanout import Excerpt
from controlplane.remote.route import Login, route_of
from controlplane.remote.trust import Trust
from tests.dispatch.engines import Sshd
from tests.local_cluster import alive, until


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    server = Sshd(tmp_path_factory.mktemp("sshd"))
    with (server.folder / "sshd_config").open("a") as config:
        config.write(f"HostCertificate {server.folder}/host-cert.pub\nMaxStartups 100\n")
    server.authority = server.make_key("ca")
    certify(server)
    server.start()
    yield server
    server.stop()


def certify(server, *options):
    """sshd reads the certificate anew for each connection."""
    options = options or ("-h", "-n", "127.0.0.1")
    command = ["ssh-keygen", "-q", "-s", "ca", "-I", "test", *options, "host.pub"]
    subprocess.run(command, cwd=server.folder, check=True)


@pytest.fixture
def config(sshd, tmp_path, monkeypatch):
    """Writes the caller's ssh_config, with these lines first."""
    monkeypatch.chdir(tmp_path)
    for name in ("SSH_AUTH_SOCK", "MUSTER_DIR", "ANSIBLE_CONFIG"):
        monkeypatch.delenv(name, raising=False)

    def write(*lines, known=None):
        (tmp_path / "known").write_text((sshd.folder / "known_hosts").read_text() if known is None else known)
        usual = ["Host *", "HostName 127.0.0.1", f"Port {sshd.port}", f"UserKnownHostsFile {tmp_path}/known"]
        usual += ["GlobalKnownHostsFile none"]
        usual += [f"IdentityFile {sshd.folder}/key"] * all("IdentityFile" not in line for line in lines)
        (tmp_path / "config").write_text("\n".join([*lines, *usual]))

    write()
    return write


@pytest.fixture
def vacant_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def muster(*arguments, status=0):
    done = CliRunner().invoke(main, ["exec", "-F", "config", *arguments], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def answer(*command, options=(), status=0):
    (only,) = json.loads(muster("--json", *options, "n1", "--", *command, status=status).stdout)
    return only


def test_identical_output_is_folded_and_failed_nodes_are_named(config, sshd, vacant_port):
    config("Host n3 n4", f"Port {vacant_port}", known=f"* {(sshd.folder / 'host.pub').read_text()}")
    done = muster("--parallel", "3", "n[1-7]", "--", "echo", "hello", status=1)
    assert done.stdout.splitlines() == [
        "== n[1-2,5-7] (5)",
        "   hello",
        "== n[3-4] (2): cannot connect: Connection refused",
    ]
    assert done.stderr == "muster: it failed on 2 of 7 nodes: n[3-4]\n"


def test_no_descriptor_is_left_open_for_each_node(config):
    before = psutil.Process().num_fds()
    muster("n[1-6]", "--", "true")
    assert psutil.Process().num_fds() <= before


def test_arguments_arrive_as_they_were_typed(config):
    words = ["two words", "", "$HOME", "`id`", "it's", '"', "*", "a;b", "-n", "line\nbreak", "\\", "é"]
    assert answer("printf", "%s\\0", *words)["stdout"].split("\0")[:-1] == words
    assert "sh -c" in muster("n1", "--", "echo a | cat", status=1).stderr


def test_the_exit_status_and_both_streams_are_reported_and_input_is_empty(config):
    assert answer("sh", "-c", "cat; echo out; echo error >&2; exit 3", status=1) == {
        "node": "n1",
        "exit_code": 3,
        "error": None,
        "stdout": "out\n",
        "stderr": "error\n",
        "truncated": False,
    }
    assert "killed" in answer("sh", "-c", "kill -9 $$", status=1)["error"]


def test_output_cannot_drive_the_terminal_or_pass_for_a_heading(config):
    lines = muster("n1", "--", "printf", r"\033[2J\377\n== n2\n").stdout.splitlines()
    assert lines == ["== n1", r"   \x1b[2J\xff", "   == n2"]


def test_long_output_keeps_its_start_and_its_end(config):
    got = answer("sh", "-c", "seq 500000; seq 500000 >&2", options=["--max-output", "1K"])
    assert got["truncated"]
    assert got["stdout"] == got["stderr"]
    assert got["stdout"].startswith("1\n2\n")
    assert got["stdout"].endswith("\n500000\n")
    assert len(got["stdout"]) < 1100


def test_an_excerpt_depends_on_every_byte_and_not_on_how_they_came():
    def excerpt(data, dice):
        kept = Excerpt(64)
        while data:
            kept.add(data[: (cut := dice.randint(1, 90))])
            data = data[cut:]
        return str(kept)

    dice = random.Random(1)
    for _ in range(200):
        data = bytes(dice.choices(b"ab", k=dice.randint(1, 300)))
        place = dice.randrange(len(data))
        assert excerpt(data, dice) == excerpt(data, dice)
        assert excerpt(data, dice) != excerpt(data[:place] + b"c" + data[place + 1 :], dice)


def test_a_command_that_runs_too_long_is_ended_with_its_children(config):
    got = answer("sh", "-c", "trap '' TERM; sleep 60 & echo $!; wait", options=["--timeout", "2s"], status=1)
    assert got["error"] == "timed out after 2s"
    until(lambda: not alive(got["stdout"]), timeout=10)


def test_ctrl_c_ends_what_runs_and_starts_no_more(config, tmp_path):
    command = ["sh", "-c", f"echo $$ >{tmp_path}/draft; mv {tmp_path}/draft {tmp_path}/pid; exec sleep 60"]
    options = ["-F", "config", "--json", "--parallel", "1", "n[1-2]", "--"]
    process = subprocess.Popen(
        [sys.executable, "-m", "controlplane", "exec", *options, *command],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    until((tmp_path / "pid").exists)
    process.send_signal(signal.SIGINT)
    errors = [node["error"] for node in json.loads(process.communicate()[0])]
    assert (process.returncode, errors) == (1, ["interrupted", "interrupted before it started"])
    assert not alive((tmp_path / "pid").read_text())


def test_an_unknown_changed_or_revoked_host_key_is_refused_whatever_the_settings_say(config, sshd, tmp_path):
    key, other = (sshd.folder / "host.pub").read_text(), sshd.authority
    for known, fault in {
        "": "not in known_hosts",
        f"127.0.0.1 {other}": "not one that known_hosts vouches for",
        f"127.0.0.1 {key}@revoked * {key}": "revoked",
        f"@cert-authority * {other}@revoked * {other}": "revoked",
        f"@cert-authority * {key}": "from an authority",
        f"@cert-authority 10.* {other}": "not in known_hosts",
    }.items():
        config("StrictHostKeyChecking no", known=known)
        assert fault in answer("touch", f"{tmp_path}/ran", status=1)["error"]
    assert not (tmp_path / "ran").exists()


def test_hashed_names_and_aliases_are_found_in_known_hosts(config, sshd):
    config("HostKeyAlias rack1", known=f"rack1 {(sshd.folder / 'host.pub').read_text()}")
    subprocess.run(["ssh-keygen", "-H", "-f", "known"], check=True, capture_output=True)
    assert answer("true")["exit_code"] == 0


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        (("-h", "-n", "n9,127.0.0.1"), None),
        (("-h", "-n", "n9"), "is for n9"),
        (("-h", "-n", "127.0.0.1", "-V", "20200101:20200102"), "expired"),
        (("-n", "127.0.0.1"), "not a plain host certificate"),
    ],
)
def test_a_host_certificate_counts_only_for_its_names_and_its_time(config, sshd, options, fault, request):
    request.addfinalizer(lambda: certify(sshd))
    certify(sshd, *options)
    config(known=f"@cert-authority * {sshd.authority}")
    error = answer("true", status=int(bool(fault)))["error"]
    assert fault in error if fault else error is None


def test_a_host_certificate_that_was_altered_is_refused(config, sshd, request):
    request.addfinalizer(lambda: certify(sshd))
    certify(sshd, "-h", "-n", "127.0.0.2")
    blob = (sshd.folder / "host-cert.pub").read_text().split()[1]
    altered = b64decode(blob).replace(b"127.0.0.2", b"127.0.0.1")
    config(known=f"@cert-authority * {sshd.authority}")
    trust = Trust(route_of(Login("n1", ["-F", "config"])))
    with pytest.raises(MusterError, match="not properly signed"):  # sshd itself would not offer it
        trust.missing_host_key(None, "", paramiko.Ed25519Key(data=altered))


def test_a_node_that_accepts_and_says_nothing_fails_in_time(config, sshd):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        config(f"Port {mute.getsockname()[1]}", "ConnectTimeout 1", known=f"* {sshd.authority}")
        assert answer("true", status=1)["error"] == "cannot connect: no SSH server answered"


def test_a_locked_key_is_used_through_the_agent(config, sshd, tmp_path, monkeypatch):
    config(f"IdentityFile {tmp_path}/locked", "IdentitiesOnly yes")
    subprocess.run(["cp", "-p", sshd.folder / "key", "locked"], check=True)
    subprocess.run(["cp", sshd.folder / "key.pub", "locked.pub"], check=True)
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-N", "sesame", "-f", "locked"], check=True)
    assert "ssh-add" in answer("true", status=1)["error"]
    with subprocess.Popen(["ssh-agent", "-D", "-a", "agent"], stdout=subprocess.DEVNULL) as agent:
        try:
            until((tmp_path / "agent").exists)
            monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
            subprocess.run(["ssh-add", "-q", sshd.folder / "key"], check=True)
            assert answer("true")["exit_code"] == 0
        finally:
            agent.terminate()


def test_included_settings_and_jump_hosts_are_followed(config, sshd, tmp_path):
    (tmp_path / "more").write_text("Host n1\nProxyJump gate\n")
    config(f"Include {tmp_path}/more")
    logins = (sshd.folder / "log").read_text().count("Accepted")
    assert answer("true")["exit_code"] == 0
    assert (sshd.folder / "log").read_text().count("Accepted") == logins + 2


def test_in_a_site_the_inventory_says_how_to_connect_and_no_proxy_is_bypassed(config, sshd, tmp_path):
    hosts = {
        "n1": {"ansible_ssh_common_args": "-o ProxyCommand=\"sh -c 'touch used; exec nc %h %p'\""},
        "n2": {"ansible_ssh_common_args": "-o ProxyCommand=\"sh -c 'echo no lab >&2'\""},
        "n3": {"ansible_ssh_common_args": "{{ undefined_proxy }}"},
        "n4": {"ansible_connection": "local"},
    }
    shared = {"ansible_host": "127.0.0.1", "ansible_ssh_args": "-F config"}
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump({"compute": {"hosts": hosts, "vars": shared}}))
    (tmp_path / "ansible.cfg").write_text(f"[defaults]\ninventory=hosts.yml\nremote_user={getpass.getuser()}")
    command = [sys.executable, "-m", "controlplane", "exec", "--json", "compute", "--", "true"]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    n1, n2, n3, n4 = (node["error"] for node in json.loads(done.stdout or done.stderr))
    assert (n1, n2) == (None, "its proxy failed: no lab")
    assert (tmp_path / "used").exists()
    assert "undefined_proxy" in n3
    assert "not by SSH" in n4


@pytest.mark.parametrize("typed", ["n[1-", "a b", "root@n1", "n1:22"])
def test_what_is_no_node_is_refused(config, typed):
    muster(typed, "--", "true", status=2)
