"""The vault behind a real sshd, with temporary keys and configuration."""

import getpass
import os
import pwd
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.processes import wait_until
from tests.studies.vault.conftest import GOOD, Org

UNPACKED = ROOT / ".venv/sshd"  # by `make .venv/sshd`
OWN_MOUNTS = 'mount --bind "$0" /etc/passwd; mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd; exec "$@"'


@pytest.fixture(scope="module")
def sshd_program(tmp_path_factory):
    """As root, sshd wants an account and a folder in /run. This script gives it both, in private mounts."""
    found = shutil.which("sshd", path=f"{UNPACKED}/usr/sbin:{os.environ['PATH']}:/usr/sbin")
    if not (found and shutil.which("ssh")):
        pytest.skip("needs ssh and sshd; on Debian, `make .venv/sshd` unpacks the second")
    folder, command = tmp_path_factory.mktemp("bin"), [found]
    if Path(found).is_relative_to(UNPACKED):
        libraries = ":".join({str(path.parent) for path in UNPACKED.glob("**/lib*.so*")})
        command = ["env", f"LD_LIBRARY_PATH={libraries}", found]
        for part in "Session", "Auth":  # newer versions of OpenSSH split sshd into these programs
            command += [f"-oSshd{part}Path={path}" for path in UNPACKED.glob(f"usr/**/sshd-{part.lower()}")]
    if sys.platform == "linux" and os.geteuid() == 0:
        account = "sshd:*:65534:65534::/run/sshd:/usr/sbin/nologin\n"
        (folder / "passwd").write_text(account + Path("/etc/passwd").read_text())
        alone = ["unshare", "--mount", "sh", "-ec", OWN_MOUNTS, str(folder / "passwd")]
        if not shutil.which("unshare") or subprocess.run([*alone, "true"], capture_output=True).returncode:
            pytest.skip("as root, sshd needs the right to make a mount namespace")
        command = alone + command
    (program := folder / "sshd").write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    program.chmod(0o755)
    return program


@pytest.fixture
def sshd(org, sshd_program, tmp_path_factory):
    """The client's configuration, in which the server is `vault`."""
    folder = tmp_path_factory.mktemp("sshd")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "host"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    files = {
        "keys": org("keys").stdout,
        "known": f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}",
        "server": f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/keys\n"
        "PidFile none\nStrictModes no\nAuthenticationMethods publickey\n",
        "client": f"Host vault\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nBatchMode yes\n"
        f"UserKnownHostsFile {folder}/known\nIdentityAgent none\nKexAlgorithms curve25519-sha256\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    with subprocess.Popen(
        [sshd_program, "-D", "-f", folder / "server", "-E", log := folder / "log"]
    ) as server:
        try:
            wait_until(lambda: server.poll() is not None or (log.exists() and "listening" in log.read_text()))
            assert server.poll() is None, log.read_text()
            yield folder / "client"
        finally:
            server.terminate()


def test_through_sshd_a_proposer_gets_a_decision_that_anyone_can_check(org, sshd, tmp_path, later):
    def remote(who, *args, **options):
        where = "--vault", "ssh://vault", "--ssh-config", sshd, "--attestor", org.attestor
        return org.lab("org", *args, *where, "--key", org.keys / who, **options)

    org.reach("independently_reviewed", after=1)
    assert "the vault refused" in remote("proposer", "send", org.next(), exits=2).stderr
    remote("maintainer", "send", org.next())
    assert "wider" in remote("sealer", "send", org.next(max_execution_looks=4), exits=2).stderr
    org.send("sealer", org.next())
    (tmp_path / "candidate.md").write_text(GOOD)
    receipt = remote("proposer", "submit", "e", tmp_path / "candidate.md").stdout.strip()
    later(-3600)  # so that the run is in time on any machine
    org.work()
    later(3600)

    assert "refused" in remote("rival", "fetch", receipt, exits=2).stderr
    remote("stranger", "fetch", receipt, exits=3)
    command = ["ssh", "-F", sshd, "-i", org.keys / "proposer", "vault", "echo", "hello"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, org.ask("list", ""), b"")
    assert all(line.startswith('restrict,command="') for line in org("keys").stdout.splitlines())

    reply = remote("proposer", "fetch", receipt, "--wait").stdout
    org.attestor = shutil.copy(org.attestor, tmp_path)
    shutil.rmtree(org.root)
    assert org.check(reply.encode()).startswith("pass")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to read as another account")
def test_another_account_cannot_read_the_vault(org, keys):
    nobody = pwd.getpwnam("nobody")

    def reads(*command):
        who = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        return subprocess.run(command, capture_output=True, cwd="/", **who).returncode == 0

    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        own = Org(org.lab, keys, folder / "vault")
        own.reach()
        own.submit()
        own.work()
        files = [path for path in own.root.rglob("*") if path.is_file()]
        assert reads("ls", folder) and any(path.suffix == ".omk" for path in files)
        assert not reads("ls", own.root) and not any(reads("cat", path) for path in files)


def test_a_vault_that_others_could_read_does_not_open(org):
    org.root.chmod(0o750)
    assert "not this account's alone" in org.register(exits=2)


# The runner's clock is an hour behind, so that its run is in time on any machine.
IN_TIME = """
omk() {
  if [ "$2" != work ]; then command omk "$@"; return; fi
  python -c 'import time; now = time.time; time.time = lambda: now() - 3600
from omk_runtime.cli import main; main()' "$@"
}
"""


def test_the_walk_through_runs_as_written(tmp_path, person, provider, sshd_program):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/hidden.md").read_text(), re.S))
    script = IN_TIME + re.sub(r"--release-after \d+", "--release-after 1", script)
    path = f"{sshd_program.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "MODEL_URL": provider().url}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "decided: PROGRESS" in done.stdout and "\npass: epoch" in done.stdout
