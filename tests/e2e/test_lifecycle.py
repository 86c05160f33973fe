"""Starting, reaching and stopping a server."""

import pickle
import re
import socket
import subprocess

import grpc
import mlp
import pytest
from support import QUADRATIC, fails

import gradwire


def test_server_info(client):
    info = client.info()
    assert re.fullmatch(r"\d+\.\d+\.\d+", info.version)
    assert re.match(r"[0-9a-f]{7}|unknown", info.commit)
    assert info.simd_target.isupper()
    assert info.device == "cpu"
    assert info.device in info.devices
    assert info.threads >= 1
    assert info.limits["max_message_bytes"] > 64 << 20
    assert {"max_loop_trips", "max_tape_bytes", "max_tape_seconds"} <= info.limits.keys()
    assert min(info.limits.values()) > 0


@pytest.mark.parametrize("service", [b"", b"gradwire.v1.Gradwire"])
def test_health(channel, service):
    # A HealthCheckRequest's field 1 is the service, and the response's is 1 for SERVING.
    request = bytes([0x0A, len(service)]) + service
    assert channel.unary_unary("/grpc.health.v1.Health/Check")(request) == b"\x08\x01"


def test_it_listens_on_loopback_by_default(server_binary):
    usage = subprocess.run([server_binary, "--help"], capture_output=True, text=True, check=True)
    assert re.search(r"--listen\b.*127\.0\.0\.1:8500", usage.stdout)
    assert re.search(r"--metrics-listen\b.*127\.0\.0\.1:", usage.stdout)


def test_the_log_names_the_address_and_uploads(fresh_server):
    fresh_server.client.put("logged", QUADRATIC)
    assert fresh_server.address in fresh_server.log()
    assert "logged" in fresh_server.log()


def test_an_unreachable_server():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with gradwire.Client(address, options={"grpc.enable_http_proxy": 0}) as client:
            for call in client.list, lambda: client.put("m", QUADRATIC):
                with fails("UNAVAILABLE", "is unavailable", address):
                    call()


def test_stopping_during_a_train_ends_the_call_and_exits_cleanly(server_binary):
    with gradwire.LocalServer(server_binary, "--shutdown-grace", "0") as server:
        server.client.put("m", mlp.network())
        with fails("UNAVAILABLE"):
            server.client.train(
                "m", mlp.data(10_000), progress=lambda _: server.process.terminate(), **mlp.ENDLESS
            )


def test_limits_hold_and_streamed_data_passes_a_small_message_limit(server_binary):
    limits = ["--max-message-bytes", "2MiB", "--max-train-data-bytes", "8MiB"]
    with gradwire.LocalServer(server_binary, *limits) as server:
        client, loss = server.client, mlp.CROSS_ENTROPY
        client.put("m", mlp.network())
        with fails("RESOURCE_EXHAUSTED", str(2 << 20)):
            client.evaluate("m", {"x": mlp.data(100_000)["x"]})
        with fails("RESOURCE_EXHAUSTED", str(8 << 20)):
            client.train("m", mlp.data(400_000), loss=loss)
        assert client.train("m", mlp.data(100_000), loss=loss).version == 2


def test_a_server_that_cannot_start_says_why(server_binary):
    server = gradwire.LocalServer(server_binary, "--device", "abacus")
    with pytest.raises(RuntimeError, match="abacus"), server:
        pass


def test_a_server_that_dies_is_reported(server_binary):
    with (
        pytest.raises(RuntimeError, match="status -9"),
        gradwire.LocalServer(server_binary) as server,
    ):
        server.process.kill()


def test_each_server_has_its_own_store_unless_the_flags_name_one(server_binary, tmp_path):
    def graphs_found(*flags):
        with gradwire.LocalServer(server_binary, *flags) as server:
            found = list(server.client.list())
            server.client.put("m", QUADRATIC)
            server.kill()
        return found

    assert graphs_found() == graphs_found() == graphs_found("--data-dir", tmp_path) == []
    assert graphs_found(f"--data-dir={tmp_path}") == ["m"]


def test_an_error_can_cross_processes():
    error = pickle.loads(pickle.dumps(gradwire.Error(grpc.StatusCode.NOT_FOUND, "no graph 'm'")))
    assert (error.code, str(error)) == (grpc.StatusCode.NOT_FOUND, "NOT_FOUND: no graph 'm'")
