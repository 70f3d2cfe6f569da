"""Debian's OpenSSH on loopback, which lets the present user in with a key of its own."""

import getpass
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from audit_assets_tests.engines.postgres_server import free_port


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


@contextmanager
def running(folder):
    port, host_key = free_port(), make_key(folder / "host")
    make_key(folder / "client")
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {host_key}")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nUsePAM yes\n"
        f"AuthorizedKeysFile {folder}/client.pub\nStrictModes no\nPasswordAuthentication no\n"
        "KbdInteractiveAuthentication no\nSubsystem sftp internal-sftp\n"
        "ForceCommand internal-sftp -R\nDisableForwarding yes\n"
    )
    if getpass.getuser() == "root":
        Path("/run/sshd").mkdir(exist_ok=True)
    command = ["/usr/sbin/sshd", "-D", "-f", folder / "sshd_config", "-E", folder / "log"]
    with subprocess.Popen(command) as process:
        try:
            while not _is_listening(port):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.05)
            url = f"sftp://{getpass.getuser()}@127.0.0.1:{port}"
            yield SimpleNamespace(url=url, folder=folder, port=port)
        finally:
            process.terminate()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
