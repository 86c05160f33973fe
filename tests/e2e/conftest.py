"""Fixtures for tests against the server that GRADWIRE_SERVER names.

Leaving a LocalServer fails unless it exits with status 0, which is how sanitizers get heard.
"""

import itertools
import os
from pathlib import Path

import grpc
import mlp
import pytest
from support import SERVER

import gradwire

_graph_numbers = itertools.count()


@pytest.fixture(scope="session")
def server_binary():
    return SERVER


@pytest.fixture(scope="session")
def server(server_binary):
    with gradwire.LocalServer(server_binary) as shared:
        yield shared


@pytest.fixture
def fresh_server(server_binary):
    with gradwire.LocalServer(server_binary) as fresh:
        yield fresh


@pytest.fixture(scope="session")
def small_server(server_binary):
    """With limits that a test can reach quickly."""
    limits = ["--max-call-bytes", "16MiB", "--max-tape-bytes", "8MiB", "--max-loop-trips", "100000"]
    with gradwire.LocalServer(server_binary, *limits) as small:
        yield small


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def client(server):
    """The shared server's client. Whatever a test did, the server must still answer after it."""
    yield server.client
    for graph in server.client.list():
        server.client.delete(graph)


@pytest.fixture
def put(client):
    """Uploads a model under a new name, and returns that."""
    return lambda model: client.put(f"graph-{next(_graph_numbers)}", model).name


@pytest.fixture
def network(put):
    """The name of a new copy of mlp's network."""
    return put(mlp.network())


@pytest.fixture(scope="session")
def channel(server):
    """For what the Python client does not call, or would never send."""
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as opened:
        yield opened


@pytest.fixture(scope="session")
def grpcurl_binary():
    if not os.environ.get("GRPCURL"):
        pytest.skip("GRPCURL does not name a grpcurl binary")
    return Path(os.environ["GRPCURL"]).absolute()
