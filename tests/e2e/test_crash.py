"""No crash and no failing disk loses an acknowledged version, or shows half of one.

Each step of training adds 1 to every element of both weights. So a version is whole if all of its
elements equal its count of steps. GRADWIRE_CRASH_ROUNDS sets the number of crashes.
"""

import itertools
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from support import SERVER, fails, model, versions

import gradwire

ROUNDS = int(os.environ.get("GRADWIRE_CRASH_ROUNDS", "6"))
X = {"x": np.ones(1, "float32")}
# With a momentum so small that it changes no weight, but makes state to store.
STEP = {"loss": "loss", "optimizer": gradwire.SGD(lr=1, momentum=1e-30)}


def counter():
    graph = """(float[N] x) => (float loss, float[] a_now, float[] b_now) {
        a_now = Identity(a)
        b_now = Identity(b)
        sum_a = ReduceSum <keepdims = 0> (a)
        sum_b = ReduceSum <keepdims = 0> (b)
        mean = ReduceMean <keepdims = 0> (x)
        sum = Add(sum_a, sum_b)
        gain = Mul(sum, mean)
        loss = Neg(gain)
    }"""
    # The first takes two chunks of the store.
    return model(graph, a=np.zeros(70_000, "float32"), b=np.zeros(3, "float32"))


def steps_in(tensors):
    elements = np.unique(np.concatenate(list(tensors.values())))
    assert len(elements) == 1, f"half an update: {elements}"
    return int(elements[0])


class Load:
    """Trains and evaluates until the server goes, and remembers all that it was told."""

    def __init__(self):
        self.ids = itertools.count()
        self.unanswered = set()  # Request ids.
        self.answered = 0
        self.newest = 1  # The highest version that any reply has named.
        self.steps = {}  # Of the versions that Evaluate has served.

    def request_id(self):
        name = f"update-{next(self.ids)}"
        self.unanswered.add(name)
        return name

    def acknowledge(self, name, version):
        self.unanswered.remove(name)
        self.answered += 1
        self.newest = max(self.newest, version)

    def train(self, client):
        while True:
            name = self.request_id()
            self.acknowledge(name, client.train("m", X, request_id=name, **STEP).version)

    def stream(self, client):
        while True:
            names = [self.request_id() for _ in range(8)]

            def published(report, names=names):
                for name in self.unanswered.intersection(names[: report.chunks]):
                    self.acknowledge(name, report.version)

            chunks = [gradwire.Chunk(X, name) for name in names]
            client.train_online("m", chunks, published=published, **STEP)

    def evaluate(self, client):
        while True:
            reply = client.evaluate("m", X, outputs=["a_now", "b_now"])
            assert self.steps.setdefault(reply.version, steps_in(reply)) == steps_in(reply)

    def check(self, client):
        """Retries all that got no answer. Every update must then have been applied just once."""
        assert versions(client, "m")[-1] >= max([self.newest, *self.steps])
        for version in client.versions("m"):
            assert steps_in(client.weights("m", version=version.number)) == version.steps
            assert self.steps.get(version.number, version.steps) == version.steps
        for name in sorted(self.unanswered):
            self.acknowledge(name, client.train("m", X, request_id=name, **STEP).version)
        assert steps_in(client.weights("m")) == self.answered


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """The folder of faulty_disk.cc, which every server of the test gets."""
    folder = tmp_path / "disk"
    folder.mkdir()
    monkeypatch.setenv("FAULTY_DISK", str(folder))
    monkeypatch.setenv("LD_PRELOAD", str(SERVER.with_name("gradwire-faulty-disk.so")))
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0")
    return folder


def serve(data):
    return gradwire.LocalServer(SERVER, "--data-dir", data, "--max-trained-versions", "4")


def crash_under(load, server, seconds):
    with ThreadPoolExecutor() as pool:
        works = (load.train, load.stream, load.evaluate)
        runs = [pool.submit(work, server.client) for work in works]
        time.sleep(seconds)
        server.kill()
        for run in runs:
            with fails("UNAVAILABLE"):
                run.result()


def crash_rounds(data, after_crash):
    moments = random.Random(5)
    load = Load()
    with serve(data) as server:
        server.client.put("m", counter())
    for _ in range(ROUNDS):
        with serve(data) as server:
            load.check(server.client)
            crash_under(load, server, moments.uniform(0.01, 0.2))
        after_crash()
    with serve(data) as server:
        load.check(server.client)
    assert load.answered > ROUNDS


def test_kill(tmp_path):
    crash_rounds(tmp_path / "data", lambda: None)


def test_power_cut(tmp_path, disk):
    def lose_what_was_not_synced():
        shutil.rmtree(tmp_path / "data")
        (disk / "synced/gradwire.db-journal").unlink(missing_ok=True)  # Gone since the first start.
        shutil.copytree(disk / "synced", tmp_path / "data")

    (disk / "synced").mkdir()
    crash_rounds(tmp_path / "data", lose_what_was_not_synced)


@pytest.mark.parametrize("fault", ["write 150", "full 150", "sync 3"])
def test_a_disk_that_fails_now_and_then(tmp_path, disk, fault):
    load = Load()
    with serve(tmp_path / "data") as server:
        server.client.put("m", counter())
    for _ in range(max(ROUNDS // 6, 1)):
        with serve(tmp_path / "data") as server:
            (disk / "fault").write_text(fault)
            for work in [load.train, load.stream] * 2:
                with pytest.raises(gradwire.Error, match="the store") as caught:
                    work(server.client)
                is_full = caught.value.code is grpc.StatusCode.RESOURCE_EXHAUSTED
                assert is_full == fault.startswith("full")
                assert steps_in(server.client.weights("m")) == load.answered
            server.kill()
        (disk / "fault").unlink()
        with serve(tmp_path / "data") as server:
            assert steps_in(server.client.weights("m")) == load.answered
            load.check(server.client)


def test_a_full_disk_fails_each_change_and_leaves_the_old_version_serving(tmp_path, disk):
    with serve(tmp_path / "data") as server:
        client = server.client
        client.put("m", counter())
        client.train("m", X, **STEP)
        (disk / "fault").write_text("full 1")
        for change in [
            lambda: client.train("m", X, **STEP),
            lambda: client.put("m", counter()),
            lambda: client.put("other", counter()),
            lambda: client.label("m", "prod", 1),
            lambda: client.rollback("m"),
            lambda: client.delete("m"),
        ]:
            with fails("RESOURCE_EXHAUSTED", "disk is full"):
                change()
            assert (list(client.list()), versions(client, "m")) == (["m"], [1, 2])
            assert steps_in(client.evaluate("m", X, outputs=["a_now", "b_now"])) == 1
        (disk / "fault").unlink()
        assert client.train("m", X, **STEP).version == 3
