import os

import pytest

import gradwire


@pytest.fixture(scope="session")
def client():
    with gradwire.LocalServer(os.environ["GRADWIRE_SERVER"]) as server:
        yield server.client
