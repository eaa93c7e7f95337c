"""`graphkiln serve` from outside, with Triton's client for the Open Inference Protocol."""

import asyncio
import gzip
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import onnx
import pytest
import serving
import tritonclient.http
import tritonclient.http.aio
from support import assert_refused, driver_output, model_from_text, oracle, with_node_names
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

MAX_REQUESTS = 24
INFER = "/v2/models/tagger/infer"

MODEL = with_node_names(
    model_from_text("""
    tagger (int64[batch, length] ids, float[batch, 8] style)
        => (float[batch, length, 8] scores, float[8, batch] peaks)
    <int64[1] one = {1}> {
        words = Gather(table, ids)
        row = Unsqueeze(style, one)
        styled = Add(words, row)
        scores = Softmax(styled)
        best = ReduceMax<keepdims = 0>(scores, one)
        peaks = Transpose(best)
    }""")
)
TABLE = np.random.default_rng(0).standard_normal((50, 8), np.float32)
MODEL.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
ORACLE = oracle(MODEL)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "tagger.onnx"
    onnx.save(MODEL, path)
    return path


@pytest.fixture(scope="module")
def outside_attempts():
    with serving.loopback_only() as count:
        yield count


@pytest.fixture(scope="module")
def server(model, outside_attempts):
    limits = ("--max-batch", 8, "--max-requests", MAX_REQUESTS, "--max-request-mib", 1)
    with serving.serve(model, "--replicas", 2, *limits) as running:
        yield running


def sample(seed, rows=None, length=None):
    random = np.random.default_rng(seed)
    rows, length = rows or random.integers(1, 4), length or random.choice([3, 7])
    return {"ids": random.integers(0, 50, (rows, length)), "style": random.random((rows, 8), np.float32)}


def tensors(inputs, binary=True):
    return [
        tritonclient.http.InferInput(name, list(x.shape), np_to_triton_dtype(x.dtype)).set_data_from_numpy(
            x, binary
        )
        for name, x in inputs.items()
    ]


def checked(result, inputs) -> dict:
    """The parameters of an answer that is right."""
    for name, want in zip(("scores", "peaks"), ORACLE.run(None, inputs), strict=True):
        np.testing.assert_allclose(result.as_numpy(name), want, rtol=1e-4, strict=True)
    return result.get_response()["parameters"]


async def infer(client, inputs, binary=True) -> dict | InferenceServerException:
    try:
        return checked(await client.infer("tagger", tensors(inputs, binary)), inputs)
    except InferenceServerException as error:
        return error


def with_client(server, work):
    async def main():
        async with tritonclient.http.aio.InferenceServerClient(server.address) as client:
            return await asyncio.wait_for(work(client), serving.PATIENCE)

    return asyncio.run(main())


def under_load(server, is_enough):
    """The outcomes of sixteen callers, who go on until `is_enough(outcomes)`."""
    outcomes = []

    async def call(client, caller):
        while not is_enough(outcomes):
            outcomes.append(await infer(client, sample([caller, len(outcomes)]), binary=caller % 2 == 0))

    with_client(server, lambda client: asyncio.gather(*(call(client, caller) for caller in range(16))))
    return outcomes


def replicas_in(outcomes):
    return {outcome["replica"] for outcome in outcomes if isinstance(outcome, dict)}


def test_the_server_describes_itself(server):
    assert "Batching: up to 8 rows along 'batch'" in server.output
    assert "Note" not in server.output
    with tritonclient.http.InferenceServerClient(server.address) as client:
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("tagger", "1")
        assert not client.is_model_ready("other") and not client.is_model_ready("tagger", "2")
        assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
        metadata = client.get_model_metadata("tagger")
    assert metadata["inputs"] == [
        {"name": "ids", "datatype": "INT64", "shape": [-1, -1]},
        {"name": "style", "datatype": "FP32", "shape": [-1, 8]},
    ]
    assert metadata["outputs"][1] == {"name": "peaks", "datatype": "FP32", "shape": [8, -1]}


def test_a_request_chooses_its_outputs_and_encoding(server):
    inputs = sample(0, rows=20)  # More than are ever joined.
    with tritonclient.http.InferenceServerClient(server.address) as client:
        for compression in ("gzip", "deflate"):
            checked(
                client.infer("tagger", tensors(inputs), request_compression_algorithm=compression), inputs
            )
        wanted = [tritonclient.http.InferRequestedOutput("peaks", binary_data=False)]
        answer = client.infer("tagger", tensors(inputs), outputs=wanted, request_id="7").get_response()
    assert (answer["id"], [output["name"] for output in answer["outputs"]]) == ("7", ["peaks"])
    np.testing.assert_allclose(answer["outputs"][0]["data"], ORACLE.run(None, inputs)[1].ravel(), rtol=1e-4)


def test_two_replicas_answer_concurrent_callers(server):
    outcomes = under_load(server, lambda outcomes: len(outcomes) >= 300)
    assert all(isinstance(outcome, dict) for outcome in outcomes)
    assert len(replicas_in(outcomes)) == 2
    assert max(outcome["batch_size"] for outcome in outcomes) > 1


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "cause"),
    [
        (INFER, "{", {}, 400, "not valid JSON"),
        (INFER, {"inputs": []}, {}, 400, "missing: ['ids', 'style']"),
        (INFER, "{}", {"Inference-Header-Content-Length": "-1"}, 400, "number of bytes"),
        (INFER, "{}", {"Content-Encoding": "gzip"}, 400, "cannot be decompressed"),
        (INFER, gzip.compress(b"{}")[:-4], {"Content-Encoding": "gzip"}, 400, "cut short"),
        (INFER, "{}", {"Content-Encoding": "br"}, 415, "gzip or deflate"),
        (INFER, bytes(8 << 20), {}, 413, "--max-request-mib"),
        (INFER, bytes(32 << 20), {"Connection": "close"}, 413, "--max-request-mib"),
        (INFER, "{", {"Connection": "close"}, 400, "not valid JSON"),
        (INFER, [bytes(1 << 19)] * 3, {}, 413, "--max-request-mib"),  # In chunks, with no length.
        (INFER, gzip.compress(bytes(8 << 20)), {"Content-Encoding": "gzip"}, 413, "--max-request-mib"),
        (INFER, None, {}, 405, "GET"),
        ("/v2/models/other/infer", "{}", {}, 404, "has 'tagger'"),
        ("/v1", None, {}, 404, "/v1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_the_cause(server, path, body, headers, status, cause):
    got, answer = server.ask(path, body, headers)
    assert got == status and cause in answer["error"]


def while_replicas_stand_still(server, requests, early_answers):
    """The outcomes of requests that all arrive before any runs."""
    replicas = serving.replica_processes(server.process.pid)

    async def work(client):
        for pid in replicas:
            os.kill(pid, signal.SIGSTOP)
        try:
            calls = [asyncio.ensure_future(infer(client, inputs)) for inputs in requests]
            while sum(call.done() for call in calls) < early_answers:
                await asyncio.sleep(0.01)
            assert await client.is_server_live()
        finally:
            for pid in replicas:
                os.kill(pid, signal.SIGCONT)
        return await asyncio.gather(*calls)

    return with_client(server, work)


def test_overload_is_refused_and_a_bad_index_fails_alone(server):
    requests = [sample(seed, rows=1, length=5) for seed in range(MAX_REQUESTS + 6)]
    for inputs in requests[::3]:
        inputs["ids"][0, 2] = 50
    outcomes = while_replicas_stand_still(server, requests, early_answers=6)
    statuses = [200 if isinstance(outcome, dict) else int(outcome.status()) for outcome in outcomes]
    assert statuses.count(503) == 6
    for number, (status, outcome) in enumerate(zip(statuses, outcomes, strict=True)):
        if status == 503:
            assert "overloaded" in outcome.message()
        elif number % 3 == 0:
            assert status == 400 and "make_words" in outcome.message()
        else:
            assert status == 200


def errors_while_killing(server, victim):
    victims = [victim]

    def kill_midway(outcomes):
        if len(outcomes) >= 50 and victims:
            os.kill(victims.pop(), signal.SIGKILL)
        return len(outcomes) >= 300

    return [outcome for outcome in under_load(server, kill_midway) if not isinstance(outcome, dict)]


def test_a_killed_replica_costs_only_retries_and_returns(server):
    before = serving.replica_processes(server.process.pid)
    assert len(before) == 2
    first = replicas_in(under_load(server, lambda outcomes: len(replicas_in(outcomes)) == 2))
    errors = errors_while_killing(server, before[0])
    assert {error.status() for error in errors} <= {"503"}
    assert len(errors) < 50

    def has_returned():
        replaced = set(serving.replica_processes(server.process.pid)) - set(before)
        return replaced and server.ask("/v2/health/ready")[1]["replicas"] == 2

    serving.wait_until(has_returned, "the replica returns")
    outcomes = under_load(server, lambda outcomes: len(replicas_in(outcomes)) >= 2)
    assert all(isinstance(outcome, dict) for outcome in outcomes)
    assert len(replicas_in(outcomes) - first) == 1


# Two nodes of one core, each with its own object store. It prints the process that manages the second.
CLUSTER = """
import os, signal
from graphkiln._serve import isolation
isolation.set_environment(local=True)
from ray._private.node import Node
from ray._private.parameter import RayParams
address = isolation.start_local_ray(num_cpus=1, log_to_driver=False)
settings = RayParams(
    gcs_address=address, node_ip_address=isolation.LOOPBACK, num_cpus=1, resources={"TPU": 0},
    object_store_memory=100 << 20, node_manager_port=0, min_worker_port=0, max_worker_port=0,
    dashboard_agent_listen_port=None, include_dashboard=False,
)
second = Node(settings, head=False)
print(address, os.environ["RAY_AUTH_TOKEN"], second.all_processes["raylet"][0].process.pid, flush=True)
signal.pause()
"""


def test_a_cluster_serves_a_saved_program_outlives_a_node_and_is_left_as_it_was(
    model, outside_attempts, tmp_path
):
    driver_output("compile", model, "--cpu", "-o", tmp_path / "saved.mxr")
    with serving.python_process("-c", CLUSTER) as cluster:
        address, token, second_node = cluster.stdout.readline().split()
        flags = ("--address", address, "--name", "tagger", "--replicas", 2, "--max-batch", 1)
        with serving.serve(
            tmp_path / "saved.mxr", *flags, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token
        ) as server:
            assert len(serving.replica_processes(cluster.pid)) == 2
            assert len(serving.replica_processes(int(second_node))) == 1
            outcomes = under_load(server, lambda outcomes: len(replicas_in(outcomes)) == 2)
            assert {outcome["batch_size"] for outcome in outcomes} == {1}

            errors = errors_while_killing(server, int(second_node))
            assert {error.status() for error in errors} <= {"503"}
            serving.wait_until(lambda: server.ask("/v2/health/ready")[1]["replicas"] == 1, "the loss is seen")
            outcomes = under_load(server, lambda outcomes: len(outcomes) >= 30)
            assert all(isinstance(outcome, dict) for outcome in outcomes)
        serving.wait_until(
            lambda: not any("ray::Serve" in serving.title(pid) for pid in serving.descendants(cluster.pid)),
            "Serve has left the cluster",
        )
        assert cluster.poll() is None


def test_all_listen_on_loopback_and_nothing_else_was_tried(server, outside_attempts):
    """It comes last, so that it covers the tests above."""
    if outside_attempts is None:
        pytest.skip("this needs a network namespace, and so root")
    addresses = serving.listening_addresses()
    assert len(addresses) > 3 and all(address.is_loopback for address in addresses)
    assert outside_attempts() == 0


def command(*arguments):
    line = [sys.executable, "-m", "graphkiln", "serve", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=serving.PATIENCE)


def test_bad_usage_is_refused_before_ray_starts(model, outside_attempts):
    assert_refused(command(model, "--replicas", 0), 2, "--replicas", "above 0")
    assert_refused(command(model, "--address", "nowhere"), 2, "HOST:PORT")
    assert_refused(command(model, "--device", 1), 2, "CUDA_VISIBLE_DEVICES")
    assert_refused(command(model, "--port", 0, "--fp17"), 2, "--fp17")
    assert_refused(command("absent.onnx", "--port", 0), 3, "absent.onnx")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert_refused(command(model, "--address", address), 6, f"no Ray cluster answers at {address}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(command(model, "--port", taken.getsockname()[1]), 2, "cannot listen", "in use")
