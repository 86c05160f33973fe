import io
import sys

import mlp
import pytest

from gradwire import _progress

OPTIONS = {"loss": mlp.CROSS_ENTROPY, "epochs": 4, "batch_size": 8}


def test_each_epoch_is_reported(client, put):
    reports = []
    result = client.train(put(mlp.network()), mlp.data(20), progress=reports.append, **OPTIONS)
    ends = [(r.epoch, r.steps, r.total_steps, r.loss) for r in reports if r.epoch_end]
    assert ends == [(i, 3 * (i + 1), 12, result.history.losses[i]) for i in range(4)]


@pytest.mark.parametrize(("batch_size", "method"), [(20, "Train"), (19, "StreamTrain")])
def test_one_step_on_a_terminal_needs_no_stream(server, put, monkeypatch, batch_size, method):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    graph = put(mlp.network())
    server.client.train(graph, mlp.data(20), loss=mlp.CROSS_ENTROPY, batch_size=batch_size)
    assert f'graph="{graph}",method="{method}"' in server.metrics()


@pytest.mark.parametrize(
    ("progress", "terminal", "long", "shown"),
    [
        (None, True, True, True),
        (None, True, False, False),
        (None, False, True, False),
        (True, False, False, True),
        (False, True, True, False),
    ],
)
def test_when_the_bar_shows(client, put, monkeypatch, progress, terminal, long, shown):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0 if long else 3600)
    client.train(put(mlp.network()), mlp.data(20), progress=progress, **OPTIONS)
    if shown:
        assert "12/12" in stderr.getvalue()
        assert "epoch=4, loss=" in stderr.getvalue()
    else:
        assert stderr.getvalue() == ""
