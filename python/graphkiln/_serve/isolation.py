"""Starting Ray so that it listens on loopback and contacts nothing else.

Two of these measures have no public switch, and so pyproject.toml holds Ray to one release. A patch whose
target is missing raises an error before anything starts.
"""

from __future__ import annotations

import os
import secrets
from typing import Any
from unittest import mock

LOOPBACK = "127.0.0.1"


def set_environment(local: bool) -> None:
    """Comes before Ray is imported, which reads these once and hands them to the processes that it starts."""
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        # On any system. Otherwise Ray finds its address by connecting a socket towards a public DNS server,
        # even if it is given a loopback address. A process that joins a cluster takes its node's address.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    )
    if local:
        os.environ.update(
            # These would open ports on every interface.
            RAY_SERVE_ENABLE_HA_PROXY="0",
            RAY_SERVE_ENABLE_DIRECT_INGRESS="0",
            # Whoever can talk to Ray can run code, and other users of the machine can reach loopback.
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(32),
        )


def start_local_ray(**options: Any) -> str:
    """Gives its address."""
    import ray
    from ray._private.node import Node

    # With the dashboard and usage reports both off, the API server still asks cloud metadata addresses where
    # it is running. The autoscaler's monitor has nothing to do on one machine.
    with mock.patch.object(Node, "start_api_server"), mock.patch.object(Node, "start_monitor"):
        context = ray.init(
            "local",
            _node_ip_address=LOOPBACK,
            include_dashboard=False,
            resources={"TPU": 0},  # Describing a TPU asks the metadata server too.
            **options,
        )
    return str(context.address_info["gcs_address"])


def confine_replica() -> None:
    """A replica opens a port on every interface once it is constructed. This keeps it on a loopback node."""
    import ray
    from ray.serve._private import replica

    if ray.util.get_node_ip_address() != LOOPBACK:
        return
    add_port = vars(replica)["add_port_to_grpc_server"]

    def add_on_loopback(server: object, address: str) -> Any:
        return add_port(server, f"{LOOPBACK}:{address.rpartition(':')[2]}")

    vars(replica)["add_port_to_grpc_server"] = add_on_loopback
