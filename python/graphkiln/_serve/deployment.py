"""The replicas, as an application of Ray Serve on a local Ray or on a cluster."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import sys
from collections.abc import Iterator

import ray
from ray import serve
from ray.exceptions import RayError, RayTaskError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from .._errors import DeviceError, Error, UnavailableError
from . import isolation
from .batching import BatchAxes, Tensors
from .protocol import Refusal
from .replica import Answer, Description, Replica, share

BATCHES_PER_REPLICA = 2  # One runs while the next is on its way.


class Replicas:
    def __init__(self, application: str, handle: DeploymentHandle) -> None:
        self._application, self._handle = application, handle

    def describe(self, batched: bool) -> Description:
        try:
            description: Description = self._handle.describe.remote(batched).result()
        except RayTaskError as error:
            raise (error.cause if isinstance(error.cause, Error) else error) from None
        return description

    async def run(self, requests: list[Tensors], axes: BatchAxes | None) -> list[Answer | Refusal]:
        try:
            outcomes: list[Answer | Refusal] = await self._handle.run.remote(requests, axes)
        except (RayError, RayServeException) as error:
            if isinstance(error, RayTaskError):
                raise
            # It is not sent to another replica, which the same batch might bring down too.
            cause = f"a replica was lost ({type(error).__name__})"
            print(f"graphkiln: {cause}; requests refused: {len(requests)}", file=sys.stderr)
            return [Refusal(503, f"{cause}; try again") for _ in requests]
        return outcomes

    def running(self) -> int:
        try:
            application = serve.status().applications.get(self._application)
        except (RayError, RayServeException):
            return 0
        deployments = application.deployments.values() if application else ()
        return sum(d.replica_states.get("RUNNING", 0) for d in deployments)


@contextlib.contextmanager
def _connected(address: str | None) -> Iterator[None]:
    logging.disable(logging.WARNING)  # Ray's processes keep their own logs, in its session folder.
    try:
        try:
            if address is None:
                isolation.start_local_ray(num_cpus=0, log_to_driver=False)
            else:
                ray.init(address, log_to_driver=False)
        except (ConnectionError, ValueError, RayError) as error:
            raise UnavailableError(f"cannot {'join' if address else 'start'} Ray: {error}") from error
        yield
    finally:
        ray.shutdown()


def _reservation(local: bool, target: str, count: int, cores: int) -> dict[str, float]:
    """Replicas share a local machine. On a cluster each has cores and a GPU of its own."""
    if target != "gpu":
        return {"num_cpus": 0 if local else cores}
    if not local:
        return {"num_cpus": cores, "num_gpus": 1}
    gpus = ray.cluster_resources().get("GPU", 0)
    if not gpus:
        raise UnavailableError("the program is compiled for a GPU, but Ray finds none")
    return {"num_cpus": 0, "num_gpus": math.floor(1000 / math.ceil(count / gpus)) / 1000}


def _withdraw(application: str) -> None:
    serve.delete(application)
    left = serve.status()
    # Left running without its HTTP proxy, Serve would be of no use to the cluster's next application.
    if not left.applications and not left.proxies:
        serve.shutdown()


@contextlib.contextmanager
def deploy(
    application: str, path: str, target: str, count: int, cores: int | None, address: str | None
) -> Iterator[Replicas]:
    """Runs `count` replicas of a saved program, on the cluster at `address` or else on a Ray of their own."""
    local = address is None
    cores = cores or (max(1, len(os.sched_getaffinity(0)) // count) if local else 1)
    with _connected(address):
        reservation = _reservation(local, target, count, cores)
        if not local:
            print(f"Asking the cluster for {count} times {reservation}", flush=True)
        replicas = serve.deployment(
            Replica,
            num_replicas=count,
            ray_actor_options=reservation,
            max_ongoing_requests=BATCHES_PER_REPLICA,
            max_constructor_retry_count=3,
            health_check_period_s=1,
            graceful_shutdown_wait_loop_s=0.1,
            logging_config={"enable_access_log": False},
        )
        serve.start(proxy_location="Disabled")
        try:
            try:
                bound = replicas.bind(path if local else share(path), target, cores)
                handle = serve.run(bound, name=application, route_prefix=None)
            except RuntimeError as error:
                raise DeviceError(f"the replicas did not start: {error}") from error
            yield Replicas(application, handle)
        finally:
            if not local:
                _withdraw(application)
