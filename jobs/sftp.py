"""What fsspec's SFTP leaves out: checking who answers, and giving up on a silent server."""

import contextlib
from pathlib import Path

import paramiko

from hpe.schemas.errors import InputError

SILENCE_S = 60.0
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


class KnownHosts(paramiko.MissingHostKeyPolicy):
    """fsspec loads no known hosts, so it asks this of every server, before any password is sent."""

    def missing_host_key(
        self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey
    ) -> None:
        known = paramiko.HostKeys()
        with contextlib.suppress(FileNotFoundError):
            known.load(str(Path.home() / ".ssh/known_hosts"))
        is_listed = known.lookup(hostname) is not None
        is_local = hostname.removeprefix("[").partition("]")[0] in _THIS_MACHINE
        if not (known.check(hostname, key) if is_listed else is_local):
            client.close()
            raise InputError(
                f"The key of {hostname}, {key.fingerprint}, is not "
                f"{'the one ' * is_listed}in ~/.ssh/known_hosts. If it is the server's own, add "
                "it there, on the driver and on every worker."
            )


def options() -> dict[str, object]:
    return {"host_key_policy": KnownHosts, "timeout": SILENCE_S, "channel_timeout": SILENCE_S}


def limit_silence(connection: paramiko.SFTPClient) -> None:
    if channel := connection.get_channel():
        channel.settimeout(SILENCE_S)
