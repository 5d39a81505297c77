"""What runs at the far end of an SSH session: a scheduler or workers, until the session ends."""

import asyncio
import json
import os
import sys
from typing import Any

from dask.system import CPU_COUNT
from distributed import Nanny, Scheduler
from distributed.comm import get_address_host
from distributed.utils import get_ip

from dfuzzy.runtime.clusters.config import security_of


async def _serve(order: dict[str, Any]) -> None:
    options = order["options"] | {"security": order["tls"] and security_of(**order["tls"])}
    options["protocol"] = "tls" if order["tls"] else "tcp"
    if "interface" not in options:  # listen where SSH came in, or on the way to the scheduler
        lead = order["scheduler"] and get_address_host(order["scheduler"])
        options["host"] = get_ip(lead) if lead else os.environ["SSH_CONNECTION"].split()[2]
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
