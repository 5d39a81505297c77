"""A scheduler and workers on hosts that SSH reaches.

Dask's `SSHCluster` puts its settings on the remote command line, where other users can read keys.
This `SpecCluster` sends them through the SSH session, whose end also ends the remote processes.
"""

import asyncio
import json
import logging
import shlex
import sys
from typing import Any

from distributed import SpecCluster
from distributed.deploy.spec import ProcessInterface

from dfuzzy.extras import require_extra
from dfuzzy.runtime.clusters.config import LOOPBACK_HTTP, Config, worker_certificates
from dfuzzy.runtime.workers import patience

_SECONDS_TO_CONNECT = 30
_SECONDS_TO_END = 10


def start(config: Config) -> Any:
    """Start the scheduler on its host, then the workers on theirs."""
    require_extra("clusters", "asyncssh")
    from asyncssh import SSHClientConnectionOptions

    security = config.security()
    # An alias in ~/.ssh/config means nothing on the other hosts.
    addresses = [SSHClientConnectionOptions(host=host).host for host in config["hosts"]]

    def spec(kind: type, host: str, options: dict[str, Any], count: int = 1) -> dict[str, Any]:
        certificates = security and worker_certificates(security)
        order = {"options": options | config.pick("interface"), "count": count, "tls": certificates}
        order["hosts"] = addresses
        return {"cls": kind, "options": {"config": config, "host": host, "order": order}}

    options = {"dashboard_address": LOOPBACK_HTTP} | config.pick("memory_limit", "local_directory")
    options["nthreads"] = config.get("threads_per_worker")
    workers = {
        index: spec(_Process, host, options, config.get("n_workers", 1))
        for index, host in enumerate(config["hosts"])
    }
    lead = config.get("scheduler", config["hosts"][0])
    scheduler = spec(_Scheduler, lead, {"dashboard_address": config.dashboard_address})
    try:
        return SpecCluster(workers, scheduler, security=security, silence_logs=logging.ERROR)
    except RuntimeError as error:  # Dask wraps the scheduler's failure
        raise error.__cause__ or error from None


class _Process(ProcessInterface):
    """One SSH session, which runs `remote.py`."""

    def __init__(
        self,
        scheduler: str | None = None,
        *,
        config: Config,
        host: str,
        order: dict[str, Any],
        name: Any = None,
    ) -> None:
        super().__init__()
        self._config, self._host, self._order = config, host, order | {"scheduler": scheduler}
        self._connection: Any = None
        self._process: Any = None

    async def start(self) -> None:
        try:
            await self._connect()
            await self._run()
        except BaseException:
            await self.close()
            raise
        await super().start()

    async def _connect(self) -> None:
        import asyncssh

        options = self._config.pick("username", "port", "known_hosts")
        if "identity_file" in self._config:
            options["client_keys"] = [self._config["identity_file"]]
        try:
            self._connection = await asyncssh.connect(
                self._host, connect_timeout=_SECONDS_TO_CONNECT, keepalive_interval=60, **options
            )
        except asyncssh.HostKeyNotVerifiable as error:
            raise ConnectionError(
                f"the host key of {self._host} is unknown or has changed; "
                "check it, and add it to known_hosts by logging in once with ssh"
            ) from error
        except (asyncssh.Error, OSError) as error:
            raise ConnectionError(
                f"cannot log in to {self._host} ({str(error) or 'no answer'}); "
                "check that ssh reaches it with a key and no password"
            ) from error

    async def _run(self) -> None:
        import asyncssh

        python = self._config.get("python", shlex.quote(sys.executable))
        self._process = await self._connection.create_process(
            f"{python} -m dfuzzy.runtime.clusters.remote", stderr=asyncssh.STDOUT, errors="replace"
        )
        self._process.stdin.write(json.dumps(self._order) + "\n")
        last = "no output"
        async with asyncio.timeout(patience()):
            async for line in self._process.stdout:
                if line.startswith("dfuzzy serves "):
                    self.address = line.split()[-1]
                    await self._process.redirect_stdout(asyncssh.DEVNULL)  # or its logs block it
                    return
                last = line.strip() or last
        raise RuntimeError(
            f"dfuzzy did not start on {self._host} ({last}); install it there, "
            "and set `python` in the cluster's file to that environment's interpreter"
        )

    async def close(self) -> None:
        if self._process:
            self._process.stdin.close()
            await asyncio.wait(
                [asyncio.create_task(self._process.wait_closed())], timeout=_SECONDS_TO_END
            )
        if self._connection:
            self._connection.close()
        await super().close()


class _Scheduler(_Process):
    """The client reaches it through the SSH session, so no firewall needs opening."""

    async def _run(self) -> None:
        from distributed.comm import get_address_host_port, parse_address

        await super()._run()
        host, port = get_address_host_port(self.address)
        tunnel = await self._connection.forward_local_port("127.0.0.1", 0, host, port)
        self.external_address = f"{parse_address(self.address)[0]}://127.0.0.1:{tunnel.get_port()}"
