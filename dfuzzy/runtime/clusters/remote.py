"""What runs at the far end of an SSH session: a scheduler or workers, until the session ends."""

import asyncio
import json
import os
import socket
import sys
from collections.abc import Sequence
from ipaddress import ip_address
from typing import Any

from dask.system import CPU_COUNT
from distributed import Nanny, Scheduler
from distributed.comm import get_address_host
from distributed.utils import get_ip

from dfuzzy.runtime.clusters.config import security_of


def scheduler_host(hosts: Sequence[str]) -> str:
    """Where SSH came in; or, if that is loopback, this host's address on the way to the others."""
    entry = os.environ["SSH_CONNECTION"].split()[2]
    for host in hosts if ip_address(entry).is_loopback else ():
        try:
            address = socket.getaddrinfo(host, None)[0][4][0]
        except OSError as error:
            raise SystemExit(
                f"the scheduler's host cannot find {host}; set `interface` in the cluster's file"
            ) from error
        if not ip_address(address).is_loopback:
            return str(get_ip(address))
    return entry


async def _serve(order: dict[str, Any]) -> None:
    options = order["options"] | {"security": order["tls"] and security_of(**order["tls"])}
    options["protocol"] = "tls" if order["tls"] else "tcp"
    if "interface" not in options:
        lead = order["scheduler"] and get_address_host(order["scheduler"])
        options["host"] = get_ip(lead) if lead else scheduler_host(order["hosts"])
    if order["scheduler"]:
        options["nthreads"] = options["nthreads"] or max(CPU_COUNT // order["count"], 1)
        servers = [Nanny(order["scheduler"], **options) for _ in range(order["count"])]
    else:
        servers = [Scheduler(port=0, **options)]
    try:
        await asyncio.gather(*servers)
        print(f"\ndfuzzy serves {servers[0].address}", flush=True)
        await asyncio.to_thread(sys.stdin.read)
    finally:
        await asyncio.gather(*(server.close() for server in servers))


if __name__ == "__main__":
    asyncio.run(_serve(json.loads(sys.stdin.readline())))
