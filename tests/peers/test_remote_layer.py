"""gradwire.torch: a served graph inside PyTorch's autograd."""

import copy
import os
import re
from pathlib import Path

import grpc
import pytest
import torch
from torch.utils.checkpoint import checkpoint

import gradwire
import gradwire.torch

ROOT = Path(__file__).parents[2]
LAYER = """
<ir_version: 10, opset_import: ["" : 21]>
layer (double[N, 3] x, double[3, 2] w, int64[2] order) => (double[N, 2] y) {
  product = MatMul(x, w)
  activation = Tanh(product)
  y = Gather <axis = 1> (activation, order)
}
"""
ORDER = torch.tensor([1, 0])


def local(x, w):
    return torch.tanh(x @ w)[:, ORDER]


@pytest.fixture
def remote(client):
    client.put("layer", LAYER)

    def layer(x, w, via=client):
        return gradwire.torch.evaluate(via, "layer", {"x": x, "w": w, "order": ORDER}, of="y")

    return layer


@pytest.fixture
def x_and_w():
    torch.manual_seed(0)
    return [
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(4, 3), (3, 2)]
    ]


@pytest.fixture
def live_tapes(client, monkeypatch):
    """Counts the tapes made during the test that the server still answers for."""
    handles, evaluate = [], client.evaluate

    def spy(*arguments, **options):
        result = evaluate(*arguments, **options)
        if options["keep"]:
            handles.append(result.tape.handle)
        return result

    def is_live(handle):
        try:
            gradwire.Tape(client, handle).gradient()
        except gradwire.Error as error:
            if error.code is not grpc.StatusCode.NOT_FOUND:
                raise
            return False
        return True

    monkeypatch.setattr(client, "evaluate", spy)
    return lambda: sum(map(is_live, handles))


def test_gradcheck(client, remote, x_and_w):
    x, w = x_and_w
    assert torch.autograd.gradcheck(remote, (x, w))
    with client.stream() as stream:
        assert torch.autograd.gradcheck(lambda w: remote(x.detach(), w, stream), w)


def test_training_through_it_matches_pytorch_alone(remote, x_and_w, live_tapes):
    x, w = x_and_w
    start = torch.nn.ParameterList(
        [w, torch.nn.Linear(3, 3).double(), torch.nn.Linear(2, 3).double()]
    )

    def train(layer):
        w, before, after = modules = copy.deepcopy(start)
        optimizer, losses = torch.optim.Adam(modules.parameters(), lr=0.05), []
        for _ in range(40):
            losses.append(torch.nn.functional.mse_loss(after(layer(before(x), w).mul_(2)), x))
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
        return losses, modules.state_dict()

    losses, weights = train(remote)
    torch.testing.assert_close((losses, weights), train(local), rtol=1e-9, atol=0)
    assert losses[-1] < losses[0] / 5
    assert live_tapes() == 0


def test_retain_graph_keeps_the_tape_until_the_last_backward(remote, x_and_w, live_tapes):
    y, expected = remote(*x_and_w).sum(), torch.autograd.grad(local(*x_and_w).sum(), x_and_w)
    for retain in True, True, False:
        torch.testing.assert_close(torch.autograd.grad(y, x_and_w, retain_graph=retain), expected)
        assert live_tapes() == retain
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


def test_dropping_the_output_releases_the_tape(remote, x_and_w, live_tapes):
    y = remote(*x_and_w)
    assert live_tapes() == 1
    del y
    assert live_tapes() == 0


def test_no_tape_is_kept_without_need(remote, x_and_w, live_tapes):
    with torch.no_grad():
        unrecorded = remote(*x_and_w)
    detached = remote(*(tensor.detach() for tensor in x_and_w))
    assert (unrecorded.requires_grad, detached.requires_grad, live_tapes()) == (False, False, 0)
    torch.testing.assert_close(detached, local(*x_and_w))


def test_checkpointing_frees_the_tape_and_makes_another(remote, x_and_w, live_tapes):
    y = checkpoint(remote, *x_and_w, use_reentrant=False).sum()
    assert live_tapes() == 0
    expected = torch.autograd.grad(local(*x_and_w).sum(), x_and_w)
    torch.testing.assert_close(torch.autograd.grad(y, x_and_w), expected)


def test_double_backward_is_refused(remote, x_and_w):
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(remote(*x_and_w).sum(), x_and_w, create_graph=True)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_an_output_may_outlive_its_client(x_and_w):
    x, w = x_and_w
    with gradwire.LocalServer(os.environ["GRADWIRE_SERVER"]) as server:
        server.client.put("m", LAYER)
        y = gradwire.torch.evaluate(server.client, "m", {"x": x, "w": w, "order": ORDER}, of="y")
    torch.testing.assert_close(y, local(x, w))
    del y


def test_the_example_in_the_manual(client):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (example,) = (block for block in blocks if "gradwire.torch.evaluate" in block)
    client.put("quadratic", ROOT / "examples/quadratic.onnxtxt")
    exec(example, {"client": client})
