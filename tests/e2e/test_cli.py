"""The gradwire command: its calls, its output and its exit codes."""

import json
import os
import pty
import re
import signal
import subprocess

import numpy as np
import pytest
from cli import BINARY, Cli
from support import QUADRATIC, ROOT, assert_same, model, normal, versions

import gradwire

X = normal(24, 2, dtype="float32")
LABELS = (X[:, 0] > 0).astype("int64")
LINEAR = model("(float[N, 2] x) => (float[N, 2] y) { y = MatMul(x, w) }", w=X[:2])


@pytest.fixture
def cli(server, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client.put("linear", LINEAR)
    np.savez("data.npz", x=X, label=LABELS, target=X > 0)
    return Cli(server.address)


def test_the_manuals_commands_run(cli, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = re.findall(r"^```sh\n(.*?)^```$", (ROOT / "docs/cli.md").read_text(), re.M | re.S)
    environment = cli.environment | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-euc", "".join(blocks)], check=True, env=environment)
    assert_same({"j": np.load("jacobian.npy")}, {"j": np.diag([8.0, 16.0])})
    listed = cli.json("versions fruit")["versions"]
    assert [version["origin"] for version in listed] == ["upload", "train", "rollback"]
    assert listed[1]["accuracy"] == 1
    assert listed[2]["labels"] == ["prod"]


def test_manages_graphs_and_versions(cli, client):
    [first] = versions(client, "linear")
    cli("put linear", QUADRATIC)
    assert cli.json(f"label linear prod {first}") == {"version": first, "labels": ["prod"]}
    assert re.search(rf"\nlinear +{first} +{first + 1} ", cli("list"))
    assert cli.json("describe linear")["inputs"] == [
        {"name": "x", "dtype": "float32", "shape": ["N", 2]}
    ]
    cli("export linear weights.npz")
    assert_same(dict(np.load("weights.npz")), {"w": X[:2]})
    cli("label linear prod --remove")
    cli.fails(2, "delete linear 0", "VERSION")
    cli.fails(2, "delete linear ''", "VERSION")
    cli(f"delete linear {first}")
    assert versions(client, "linear") == [first + 1]
    cli("delete linear")
    cli.fails(4, "describe linear", "'linear'")
    assert cli.json("info")["threads"] > 0


@pytest.mark.parametrize(
    ("options", "name", "expected"),
    [
        ("--cotangent 1,-1", "x_grad", [8, -16]),
        ("--cotangent [[1,0],[0,2]]", "y_grad", [[2, 0], [0, 4]]),
        ("--kind per-example", "x_grad", [8, 16]),
        ("--kind jvp --tangent x=1,0 --tangent y=0,1", "z_tangent", [8, 2]),
        ("--kind jacobian --mode forward --wrt y", "y_grad", [[2, 0], [0, 2]]),
        ("--kind hessian --wrt x", "x,x_grad", [[[8, 0], [0, 0]], [[0, 0], [0, 8]]]),
        ("--kind hvp --tangent x=1,2", "x_grad", [8, 16]),
        ("--kind mixed --of square --wrt x,x", "x,x_grad", [[[2, 0], [0, 0]], [[0, 0], [0, 2]]]),
    ],
)
def test_gives_each_kind_of_derivative(cli, client, options, name, expected):
    client.put("q", QUADRATIC)
    assert cli.json(f"grad q {options} x=1,2 y=3,4")["tensors"][name] == expected


def test_prints_tables_and_shortest_decimals(cli, client):
    client.put("same", model("(float[N, 2] x) => (float[N, 2] y) { y = Identity(x) }"))
    table = cli("eval same x=[[0.6,-20],[100,4]]")
    assert table.endswith("\n\ny: float32[2, 2]\n[0]  0.6  -20\n[1]  100    4\n")
    assert cli.json("eval same x=0.6,1")["tensors"] == {"y": [[0.6, 1]]}


def test_control_codes_never_reach_the_terminal(cli, client):
    hostile = model("(float[1] x) => (float[1] y) { y = Neg(x) }")
    hostile.graph.output[0].name = hostile.graph.node[0].output[0] = "y\x1b[2J\x9b"
    client.put("hostile", hostile)
    for command in ["describe hostile", "eval hostile x=1", "eval hostile x=1 --json"]:
        assert re.search(r"y\\u\{?0*1b\}?\[2J\\u\{?0*9b", cli(command))
    cli.fails(3, "eval hostile '\x1b.csv'", r"\u{1b}.csv")


@pytest.mark.parametrize(
    ("options", "same"),
    [
        (
            "--loss cross-entropy --smoothing 0.1 --class-weights 1,3 --optimizer adamw --lr 0.1",
            {
                "loss": gradwire.CrossEntropy("y", "label", smoothing=0.1, class_weights=[1, 3]),
                "optimizer": gradwire.AdamW(lr=0.1),
            },
        ),
        (
            "--loss huber --huber-delta 0.2 --optimizer sgd --momentum 0.5 --nesterov",
            {
                "loss": gradwire.Huber("y", "target", delta=0.2),
                "optimizer": gradwire.SGD(momentum=0.5, nesterov=True),
            },
        ),
        (
            "--loss binary-cross-entropy --target target --positive-weights 2"
            " --optimizer rmsprop --alpha 0.9"
            " --centered --schedule step --step-every 4 --step-factor 0.5 --clip-norm 0.1",
            {
                "loss": gradwire.BinaryCrossEntropy("y", "target", positive_weights=[2]),
                "optimizer": gradwire.RMSprop(alpha=0.9, centered=True),
                "schedule": gradwire.Step(every=4, factor=0.5),
                "clip_norm": 0.1,
            },
        ),
        (
            "--loss l1 --optimizer adagrad --lr-decay 0.1 --weight-decay 0.2 --schedule cosine"
            " --warmup-steps 2 --accumulate 2 --no-shuffle",
            {
                "loss": gradwire.L1("y", "target"),
                "optimizer": gradwire.Adagrad(lr_decay=0.1, weight_decay=0.2),
                "schedule": gradwire.Cosine(warmup_steps=2),
                "accumulate": 2,
                "shuffle": False,
            },
        ),
    ],
)
def test_trains_in_chunks_as_one_call_would(cli, client, options, same):
    cli(f"train linear data.npz --chunk-rows 7 --epochs 3 --batch-size 5 --seed 4 {options}")
    client.put("twin", LINEAR)
    target = same["loss"].target
    data = {"x": X, target: LABELS if target == "label" else (X > 0).astype("float32")}
    client.train("twin", data, epochs=3, batch_size=5, seed=4, **same)
    assert_same(client.weights("linear"), client.weights("twin"))


def test_freezes_and_ties_weights(cli, client):
    graph = "(float[N, 2] x) => (float[N, 2] y) { h = Gemm(x, a, c) y = MatMul(h, b) }"
    client.put("deep", model(graph, a=X[:2], b=X[:2], c=X[2]))
    assert cli.json("describe deep")["possible_ties"] == [{"leader": "a", "follower": "b"}]
    cli("train deep --tie a=b --frozen c data.npz --loss mse")
    weights = dict(client.weights("deep"))
    assert_same(weights, {"a": weights["a"], "b": weights["a"], "c": X[2]})
    assert (weights["a"] != X[:2]).all()


def test_holds_out_rows(cli):
    train = "train linear data.npz --loss cross-entropy --batch-size 1 --chunk-rows 5"
    assert cli.json(f"{train} --validation-fraction 0.25")["steps"] == 18
    still = cli.json(f"{train} --validation data.npz --lr 0 --epochs 9 --patience 2")
    assert (still["best_epoch"], len(still["history"])) == (1, 3)
    assert still["validation_loss"] == pytest.approx(still["loss"], rel=1e-5)


def test_a_repeated_request_trains_once(cli, client):
    for mode in ["gather", "each-chunk", "online"]:
        train = (
            f"train linear data.npz --loss l1 --chunk-rows 8 --stream {mode} --request-id {mode}"
        )
        assert cli.json(train)["steps"] == (1 if mode == "gather" else 3)
        trained = versions(client, "linear")
        cli(train)
        assert versions(client, "linear") == trained


def test_exit_codes_tell_failures_apart(cli, tmp_path):
    train = "train linear data.npz --loss mse"
    cli.fails(1, f"{train} --lr -1", "learning")
    cli.fails(2, f"{train} --momentum 0.9", "--momentum does not apply")
    cli.fails(3, f"{train} --target price", "no file gives 'price'", "'x', 'label', 'target'")
    cli.fails(5, f"--server unix:{tmp_path}/absent list", "cannot reach")
    cli.fails(6, f"{train} --expected-version 9999", "9999")


def test_a_terminal_shows_the_loss_curve_and_ctrl_c_cancels(cli, client):
    [uploaded] = versions(client, "linear")
    ours, theirs = pty.openpty()
    command = [BINARY, "train", "linear", "data.npz", "--loss=mse", "--epochs=10000000"]
    with subprocess.Popen(command, stderr=theirs, env=cli.environment) as process:
        os.close(theirs)
        shown = b""
        while not re.search(r"░ epoch .* loss \S+ █.*▁", shown.decode(errors="ignore")):
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        while b"\ngradwire: interrupted" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 130
    # This waits for its turn, so the other has ended, and without a version.
    after = cli.run("train linear data.npz --loss mse --json")
    assert json.loads(after.stdout)["parent"] == uploaded
    assert re.fullmatch(r"(epoch 1 step 1/1 loss \S+\n)+", after.stderr)
