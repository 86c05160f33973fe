"""What the server keeps in its data folder, across restarts."""

import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing

import mlp
import numpy as np
import onnx
import pytest
from support import ROOT, SERVER, assert_same, fails, model, normal, versions

import gradwire

DATA = mlp.data()
ADAM = {"loss": mlp.CROSS_ENTROPY, "optimizer": gradwire.Adam(lr=0.01), "batch_size": 8}
FREE_PORTS = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]


@pytest.fixture
def data(tmp_path):
    return tmp_path / "new" / "data"


@pytest.fixture
def serve(data):
    return lambda *flags: gradwire.LocalServer(SERVER, "--data-dir", data, *flags)


def sql(data, statement):
    with closing(sqlite3.connect(data / "gradwire.db", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def stored_bytes(data):
    return sql(data, "SELECT total(length(data)) FROM chunks")[0][0]


def refusal(data):
    """Why a server does not start on this folder, which it must leave as it is."""
    before = (data / "gradwire.db").read_bytes()
    run = subprocess.run(
        [SERVER, *FREE_PORTS, "--data-dir", data], capture_output=True, text=True, timeout=60
    )
    assert run.returncode == 1
    assert str(data) in run.stderr
    assert (data / "gradwire.db").read_bytes() == before
    return run.stderr


def test_a_restart_keeps_versions_labels_histories_and_request_ids(serve):
    with serve() as server:
        server.client.put("m", mlp.network())
        first = server.client.train("m", DATA, epochs=3, validation=DATA, request_id="a", **ADAM)
        server.client.label("m", "prod")
        server.client.train("m", DATA, **ADAM)
        described = server.client.describe("m")
        weights = [server.client.weights("m", version=number) for number in (1, 2, 3)]
    with serve() as server:
        assert server.client.describe("m") == described
        assert (described.version, described.history) == (2, first.history)
        for number, expected in enumerate(weights, start=1):
            assert_same(server.client.weights("m", version=number), expected)
        reordered = dict(reversed(DATA.items()))
        again = server.client.train(
            "m", reordered, epochs=3, validation=DATA, request_id="a", **ADAM
        )
        assert (again.repeated, again.version, again.history) == (True, 2, first.history)
        assert versions(server.client, "m") == [1, 2, 3]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_training_goes_on_after_a_restart_to_the_same_bits(serve, client, put, dtype):
    rows = mlp.data(dtype=dtype)
    whole = put(mlp.network(dtype))
    client.train(whole, rows, epochs=4, **ADAM)
    with serve() as server:
        server.client.put("m", mlp.network(dtype))
        server.client.train("m", rows, epochs=2, **ADAM)
        server.client.train("m", rows, epochs=5, **ADAM)
    with serve() as server:
        server.client.rollback("m")
    with serve() as server:
        server.client.train("m", rows, epochs=2, **ADAM)
        assert_same(server.client.weights("m"), client.weights(whole))


class CutOffError(Exception):
    pass


def interrupt(server, data, **options):
    """Crashes the server once it has reported a few steps."""

    def crash(progress):
        if progress.steps >= 8:
            server.kill()
            raise CutOffError

    with pytest.raises(CutOffError):
        server.client.train("m", data, progress=crash, **options)


def test_the_same_call_goes_on_from_its_checkpoint(serve, client, network):
    options = {
        **ADAM,
        "epochs": 400,
        "schedule": gradwire.Cosine(),
        "validation": mlp.rows(mlp.data(40), 20, 40),
        "early_stopping": 400,
    }
    whole = client.train(network, DATA, **options)
    with serve("--checkpoint-seconds", "0") as server:
        server.client.put("m", mlp.network())
        interrupt(server, DATA, **options)
    with serve() as server:
        resumed = server.client.train("m", DATA, progress=lambda _: None, **options)
        assert 8 <= resumed.resumed_steps < 1200
        assert (resumed.history, resumed.best_epoch) == (whole.history, whole.best_epoch)
        assert_same(server.client.weights("m"), client.weights(network))


def test_a_stream_goes_on_from_its_checkpoint_only_if_it_is_the_same(serve, client, network):
    chunks = [mlp.rows(mlp.data(400), start, start + 20) for start in range(0, 400, 20)]
    options = {**ADAM, "train_each_chunk": True}
    client.train(network, chunks, **options)

    def stalled():
        yield from chunks[:3]
        gone.wait()

    for then in (chunks, [chunks[0], *chunks]):
        gone = threading.Event()
        with serve("--checkpoint-seconds", "0") as server:
            server.client.put("m", mlp.network())
            interrupt(server, stalled(), **options)
            gone.set()
        with serve() as server:
            if then is chunks:
                assert server.client.train("m", then, **options).resumed_steps == 9
                assert_same(server.client.weights("m"), client.weights(network))
            else:
                with fails("ABORTED", "send this stream again"):
                    server.client.train("m", then, **options)
                assert server.client.train("m", then, **options).resumed_steps == 0


def test_shutting_down_leaves_a_checkpoint(serve):
    options = {**ADAM, "epochs": 1_000_000}
    with serve("--shutdown-grace", "1") as server:
        server.client.put("m", mlp.network())
        with pytest.raises(gradwire.Error):
            server.client.train("m", DATA, progress=lambda _: server.process.terminate(), **options)

    def first_report(progress):
        raise CutOffError(progress.steps)

    with serve() as server, pytest.raises(CutOffError) as caught:
        server.client.train("m", DATA, progress=first_report, **options)
    assert caught.value.args[0] > 1


def test_shutting_down_saves_a_stream_that_is_waiting_for_data(serve, client, network):
    chunks = [mlp.rows(mlp.data(100), start, start + 20) for start in range(0, 100, 20)]
    options = {**ADAM, "train_each_chunk": True}
    client.train(network, chunks, **options)
    gone = threading.Event()

    def stalled():
        yield from chunks[:2]
        gone.wait()

    def stop_after_two(progress):
        if progress.steps == 6:
            server.process.terminate()

    with serve() as server:
        server.client.put("m", mlp.network())
        with fails("UNAVAILABLE", "shutting down"):
            server.client.train("m", stalled(), progress=stop_after_two, **options)
        gone.set()
    with serve() as server:
        assert server.client.train("m", chunks, **options).resumed_steps == 6
        assert_same(server.client.weights("m"), client.weights(network))


def test_data_past_the_memory_budget_gives_the_same_result(serve, data, client, network):
    chunks = [mlp.rows(mlp.data(400), start, start + 50) for start in range(0, 400, 50)]
    options = {**ADAM, "epochs": 2, "validation": chunks[:2]}
    in_memory = client.train(network, chunks, **options)
    with serve("--train-memory-bytes", "10kB") as server:
        server.client.put("m", mlp.network())
        assert server.client.train("m", chunks, **options).history == in_memory.history
        assert_same(server.client.weights("m"), client.weights(network))
        assert not list(data.glob("spool*"))


def test_only_what_changed_is_written(serve, data):
    graph = "(int64[N] x) => (float[N, 1] y) { rows = Gather(table, x) y = MatMul(rows, head) }"
    table = normal(65_536, 16, dtype="float32")
    rows = {"x": np.arange(4), "t": np.ones((4, 1), "float32")}
    options = {"loss": gradwire.MeanSquaredError("y", "t"), "optimizer": gradwire.SGD()}
    with serve() as server:
        server.client.put("m", model(graph, table=table, head=normal(16, 1, dtype="float32")))
        sizes = [stored_bytes(data)]
        for trainable in (["head"], None, ["head"], None):
            server.client.train("m", rows, trainable=trainable, **options)
            sizes.append(stored_bytes(data))
        frozen, first, frozen_again, few_rows = np.diff(sizes)
        assert max(frozen, frozen_again) < 1000
        assert few_rows < table.nbytes / 10 < table.nbytes <= first

        server.client.delete("m")
        assert stored_bytes(data) == 0
    assert (data / "gradwire.db").stat().st_size < table.nbytes / 4


def test_external_data_is_stored_with_its_model(serve, tmp_path):
    weights = normal(1_200_000, dtype="float32")
    large = model("(float[1] x) => (float[] y) { y = Mul(x, w) }", w=weights)
    onnx.save(large, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    with serve() as server:
        server.client.put("m", tmp_path / "m.onnx")
    with serve() as server:
        assert_same(server.client.weights("m"), {"w": weights})


def test_the_default_folder_is_the_users_and_private(tmp_path):
    for environment, folder in [
        ({"HOME": str(tmp_path)}, ".local/share/gradwire"),
        ({"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path / "xdg")}, "xdg/gradwire"),
    ]:
        command = [SERVER, *FREE_PORTS]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as server:
            assert any(b"listening on" in line for line in server.stderr)
            server.terminate()
        assert (tmp_path / folder / "gradwire.db").exists()
        assert (tmp_path / folder).stat().st_mode & 0o077 == 0


def test_a_second_server_on_the_folder_does_not_start(serve, data):
    with serve() as server:
        assert "another server" in refusal(data)
        server.client.put("m", mlp.network())


@pytest.fixture
def trained(serve, data):
    """A closed store, in which version 3 is served."""
    with serve() as server:
        server.client.put("m", mlp.network())
        for _ in range(2):
            server.client.train("m", DATA, **ADAM)
    return data


def zero_a_weight(version):
    return f"""UPDATE chunks SET data = zeroblob(length(data)) WHERE id IN (
        SELECT chunk FROM uses JOIN versions ON bundle = changes
        WHERE number = {version} AND part = 'value/w1')"""


@pytest.mark.parametrize(
    ("statement", "mention"),
    [
        ("PRAGMA user_version = 2", "format 2, from a newer Gradwire"),
        ("PRAGMA application_id = 7", "not a Gradwire store"),
        (zero_a_weight(3), "version 3: the store is damaged: 'value/w1'"),
        ("DELETE FROM uses WHERE part = 'content'", "damaged: 'content'"),
        ("UPDATE versions SET changes = changes - 1 WHERE number = 3", "damaged"),
        ("UPDATE graphs SET last_number = 2", "damaged"),
        ("DROP TABLE labels", "damaged"),
    ],
)
def test_a_damaged_or_newer_store_is_named_and_left_alone(trained, statement, mention):
    sql(trained, statement)
    assert mention in refusal(trained)


def test_a_cut_or_overwritten_file_is_named_and_left_alone(trained):
    whole = (trained / "gradwire.db").read_bytes()
    for damaged in (whole[: len(whole) // 2], b"x" * 64 + whole[64:], whole[:40_000] * 9, b""):
        (trained / "gradwire.db").write_bytes(damaged)
        assert "the store is damaged" in refusal(trained)


def test_a_damaged_older_version_is_never_served(trained, serve):
    sql(trained, zero_a_weight(2))
    with serve() as server:
        for call in (server.client.weights, server.client.rollback):
            with fails("DATA_LOSS", "version 2", "checksum"):
                call("m", version=2)
        assert server.client.train("m", DATA, **ADAM).parent_version == 3


def test_a_backup_of_a_running_server_restores(serve, data, tmp_path):
    with serve() as server:
        server.client.put("m", mlp.network())
        server.client.train("m", DATA, **ADAM)
        sql(data, f"VACUUM INTO '{tmp_path / 'backup.db'}'")
        server.client.train("m", DATA, **ADAM)
        expected = server.client.weights("m")
    shutil.rmtree(data)
    data.mkdir()
    shutil.copy(tmp_path / "backup.db", data / "gradwire.db")
    with serve() as server:
        assert server.client.train("m", DATA, **ADAM).version == 3
        assert_same(server.client.weights("m"), expected)


def test_a_store_of_format_1_opens_whole(serve, data):
    """The file holds y = x w from w = 1, after two steps of Adam on y's square at x = 1."""
    data.mkdir(parents=True)
    with closing(sqlite3.connect(data / "gradwire.db")) as database:
        database.executescript((ROOT / "tests/e2e/stores/format_1.sql").read_text())
    rows = {"x": np.ones(1), "t": np.zeros(1)}
    options = {"loss": gradwire.MeanSquaredError("y", "t"), "optimizer": gradwire.Adam(lr=0.1)}
    with serve() as server:
        client = server.client
        assert [version.labels for version in client.versions("line")] == [[], ["prod"], []]
        assert client.describe("line").history.losses == [1]
        assert client.train("line", rows, request_id="second", **options).repeated
        client.train("line", rows, **options)
        client.put("fresh", model("(double[N] x) => (double[N] y) { y = Mul(x, w) }", w=[1.0]))
        client.train("fresh", rows, epochs=3, **options)
        np.testing.assert_allclose(
            client.weights("line", version=4)["w"], client.weights("fresh")["w"], rtol=1e-14
        )
