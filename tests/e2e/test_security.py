"""Tokens, roles, TLS, and what the server keeps to itself."""

import asyncio
import json
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
from cli import Cli
from support import HEADER, QUADRATIC, ROOT, eventually, fails, model
from tritonclient.grpc import service_pb2

import gradwire
import gradwire.aio
from gradwire import _proto as pb

ADMIN, USER, OTHER_USER, UNKNOWN = (f"Secret-{n}-0123456789+/=" for n in range(4))
NO_PROXY = {"grpc.enable_http_proxy": 0}
X = {"x": [1.0, 2.0]}
# `listed` is a weight that is also an input, as older exporters write them all.
LAYERS = """(double[N] x, double listed) => (double[N] y) {
  hidden = Mul(x, w)
  shown = Add(hidden, listed)
  y = Mul(shown, scale)
}"""

OPEN = {"ServerLive", "ServerReady"}
FOR_USERS = {
    *("Evaluate", "Gradient", "StreamEvaluate", "StreamGradient", "InferShapes", "ReleaseTape"),
    *("ListGraphs", "DescribeGraph", "ListVersions", "GetServerInfo"),
    *("ServerMetadata", "ModelReady", "ModelMetadata", "ModelConfig", "ModelInfer"),
}
# Any other, and so any new one, must need an admin.
METHODS = [
    f"/{service.full_name}/{method.name}"
    for service in [
        pb.DESCRIPTOR.services_by_name["Gradwire"],
        service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"],
    ]
    for method in service.methods
    if service.name == "Gradwire"
    or f"rpc {method.name}(" in (ROOT / "proto/inference/inference.proto").read_text()
]


def layers():
    return model(LAYERS, w=2.0, listed=1.0, scale=3.0)


def connect(server, token=None, credentials=None):
    return gradwire.Client(server.address, token, credentials, NO_PROXY)


def role_of(server, token):
    with connect(server, token) as client, pytest.raises(gradwire.Error) as caught:
        client.delete("none")
    roles = {"NOT_FOUND": "admin", "PERMISSION_DENIED": "user", "UNAUTHENTICATED": None}
    return roles[caught.value.code.name]


def raw_call(server, path, request=b"", authorization=None):
    """The name of the status code of a call of any kind, with one request."""
    headers = [] if authorization is None else [("authorization", authorization)]
    with grpc.insecure_channel(server.address, [*NO_PROXY.items()]) as channel:
        call = channel.stream_stream(path)(iter([request]), metadata=headers)
        try:
            list(call)
        except grpc.RpcError as failure:
            return failure.code().name
        return "OK"


def refusal(binary, *flags):
    """What a server says as it refuses to start."""
    server = gradwire.LocalServer(binary, *flags)
    with pytest.raises(RuntimeError, match="exited with status 1") as caught, server:
        pass
    return str(caught.value)


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    file = tmp_path_factory.mktemp("tokens") / "tokens"
    file.write_text(f"admin {ADMIN}\nuser {USER}\nuser {OTHER_USER}\n")
    return file


@pytest.fixture(scope="module")
def guarded(server_binary, tokens):
    with gradwire.LocalServer(server_binary, "--token-file", tokens, token=ADMIN) as server:
        server.client.put("layers", layers(), expose=["shown", "scale"])
        yield server


@pytest.fixture
def user(guarded):
    with connect(guarded, USER) as client:
        yield client


# ---- Tokens and roles ----


@pytest.mark.parametrize("path", METHODS)
def test_each_method_admits_only_its_roles(guarded, path):
    def verdict(token):
        code = raw_call(guarded, path, authorization=token and f"Bearer {token}")
        assert code != "UNIMPLEMENTED"
        return code if code in ("UNAUTHENTICATED", "PERMISSION_DENIED") else "admitted"

    name = path.rpartition("/")[2]
    stranger = "admitted" if name in OPEN else "UNAUTHENTICATED"
    user = "admitted" if name in OPEN | FOR_USERS else "PERMISSION_DENIED"
    verdicts = [verdict(token) for token in [None, UNKNOWN, USER, ADMIN]]
    assert verdicts == [stranger, stranger, user, "admitted"]


def test_health_needs_no_token(guarded):
    assert raw_call(guarded, "/grpc.health.v1.Health/Check") == "OK"
    with grpc.insecure_channel(guarded.address, [*NO_PROXY.items()]) as channel:
        assert next(channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")) == b"\x08\x01"


def test_reflection_needs_no_token(guarded):
    path = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    assert raw_call(guarded, path, request=b"\x3a\x00") == "OK"  # list_services


def test_forms_of_the_header(guarded):
    def code(header):
        return raw_call(guarded, "/gradwire.v1.Gradwire/ListGraphs", authorization=header)

    assert {code(f"bearer {USER}"), code(f"BEARER  {USER}")} == {"OK"}
    wrong = ["", "Bearer", USER, f"Basic {USER}", f"Bearer {USER[:-1]}", f"Bearer {USER.lower()}"]
    assert {code(header) for header in wrong} == {"UNAUTHENTICATED"}


def test_the_token_goes_on_streams(guarded, user):
    with user.stream() as stream:
        assert stream.evaluate("layers", X)["y"].tolist() == [9, 15]
        assert stream.gradient("layers", X, wrt="x")["x"].tolist() == [6, 6]
    with connect(guarded) as stranger, fails("UNAUTHENTICATED", "needs a token"):
        stranger.stream().evaluate("layers", X)


def test_the_asyncio_client_sends_its_token(guarded):
    async def run(token):
        async with gradwire.aio.Client(guarded.address, token, options=NO_PROXY) as client:
            assert (await client.evaluate("layers", X))["y"].tolist() == [9, 15]
            async with client.stream() as stream:
                assert (await stream.evaluate("layers", X))["y"].tolist() == [9, 15]
            return await client.weights("layers")

    assert asyncio.run(run(ADMIN))["w"] == 2
    with fails("PERMISSION_DENIED", "ReadWeights"):
        asyncio.run(run(USER))


def test_a_token_may_come_as_it_was_read_from_a_file(guarded):
    assert role_of(guarded, f"{USER}\n") == role_of(guarded, f"\ufeff {USER}\r\n") == "user"


@pytest.mark.parametrize("token", [f"user {USER}", f"{USER}\n{ADMIN}", f"{USER}é", f"{USER}\0"])
def test_a_malformed_token_is_not_quoted(guarded, token):
    with pytest.raises(gradwire.Error, match="printable ASCII") as caught:
        connect(guarded, token)
    assert "Secret" not in repr(caught.value)


def test_the_demo_runs_against_a_server_with_tokens(guarded, tmp_path):
    command = [sys.executable, ROOT / "examples/fashion_mnist.py", "--server", guarded.address]
    command += ["--output", tmp_path, "--epochs", "1", "--min-accuracy", "0.8"]
    env = os.environ | {"GRADWIRE_TOKEN": ADMIN, "no_grpc_proxy": "127.0.0.1"}
    subprocess.run(command, env=env, check=True)
    assert guarded.client.list()["fashion"].steps == 938


# ---- What a user may name ----


def like(name):
    return 1.0 if name in ("w", "listed", "scale") else [1.0, 1.0]


# Each field that names a tensor, for a client or a stream.
NAMINGS = {
    "input": lambda c, name: c.evaluate("layers", X | {name: like(name)}),
    "output": lambda c, name: c.evaluate("layers", X, outputs=["y", name]),
    "training": lambda c, name: c.evaluate("layers", X, outputs=name, training=True),
    "tape of": lambda c, name: c.evaluate("layers", X, keep=gradwire.Keep(of=name, wrt="x")),
    "tape wrt": lambda c, name: c.evaluate("layers", X, keep=gradwire.Keep(wrt=["x", name])),
    "gradient input": lambda c, name: c.gradient("layers", X | {name: like(name)}, wrt="x"),
    "of": lambda c, name: c.gradient("layers", X, of=name, wrt="x"),
    "wrt": lambda c, name: c.gradient("layers", X, wrt=["x", name]),
    "per example": lambda c, name: c.gradient("layers", X, wrt=name, per_example=True),
    "jacobian": lambda c, name: c.jacobian("layers", X, wrt=name),
    "hessian": lambda c, name: c.hessian("layers", X, wrt=["x", name]),
    "mixed": lambda c, name: c.derivative("layers", X, wrt=["x", name]),
    "jvp": lambda c, name: c.jvp("layers", X, tangents={name: like(name)}),
    "hvp": lambda c, name: c.hvp("layers", X, tangents={name: like(name)}, wrt="x"),
    "hvp wrt": lambda c, name: c.hvp("layers", X, tangents=X, wrt=name),
}
PRIVATE = ["w", "listed", "hidden", "absent"]


@pytest.mark.parametrize("field", NAMINGS)
def test_a_user_names_only_what_is_public(user, field):
    with user.stream() as stream:
        for caller in [user, stream]:
            for name in PRIVATE:
                with fails("PERMISSION_DENIED", f"'{name}' is none of those"):
                    NAMINGS[field](caller, name)
            assert NAMINGS[field](caller, "shown").version == 1


@pytest.mark.parametrize("name", [*PRIVATE, "shown"])
def test_so_too_in_shapes_and_the_inference_protocol(guarded, name):
    x = {"name": "x", "shape": [0]}
    named = x | {"name": name}
    typed = {"datatype": "FP64"}
    shapes, infer = (
        "/gradwire.v1.Gradwire/InferShapes",
        "/inference.GRPCInferenceService/ModelInfer",
    )
    for path, fields in [
        (shapes, {"inputs": [x, named]}),
        (shapes, {"inputs": [x], "outputs": [name]}),
        (infer, {"inputs": [x | typed, named | typed]}),
        (infer, {"inputs": [x | typed], "outputs": [{"name": name}]}),
    ]:
        request = (
            pb.InferShapesRequest(graph="layers", **fields)
            if path == shapes
            else service_pb2.ModelInferRequest(model_name="layers", **fields)
        )
        code = raw_call(guarded, path, request.SerializeToString(), f"Bearer {USER}")
        assert code == ("PERMISSION_DENIED" if name in PRIVATE else "OK"), fields


def test_no_name_and_an_empty_name_choose_no_weight(user):
    for wrt in [[], [""]]:
        with pytest.raises(gradwire.Error):
            user.gradient("layers", X, wrt=wrt)
        with pytest.raises(gradwire.Error):
            user.evaluate("layers", X, keep=gradwire.Keep(wrt=wrt))
    with pytest.raises(gradwire.Error):
        user.evaluate("layers", X, outputs=[""])


def test_a_user_is_told_only_of_exposed_weights(guarded, user):
    graph = user.describe("layers")
    assert ([*graph.inputs], [*graph.weights]) == (["x"], ["scale"])
    assert {*guarded.client.describe("layers").weights} == {"w", "listed", "scale"}


def test_only_a_tensor_of_the_model_can_be_exposed(guarded):
    with fails("NOT_FOUND", "'absent'"):
        guarded.client.put("misspelt", layers(), expose="absent")
    assert "misspelt" not in guarded.client.list()


def test_what_is_exposed_follows_its_upload(server_binary, tokens, tmp_path):
    @contextmanager
    def serving():
        flags = ["--token-file", tokens, "--data-dir", tmp_path / "data"]
        server = gradwire.LocalServer(server_binary, *flags, token=ADMIN)
        with server, connect(server, USER) as user:
            yield server.client, user

    def check(user):
        assert [each.exposed for each in user.versions("m")] == [["w"], ["w"], [], ["w"]]
        for version in [1, 2, 4]:
            assert user.gradient("m", X, wrt="w", version=version)["w"] > 0
            with fails("PERMISSION_DENIED"):
                user.gradient("m", X, wrt="scale", version=version)
        with fails("PERMISSION_DENIED"):
            user.gradient("m", X, wrt="w", version=3)

    with serving() as (admin, user):
        admin.put("m", layers(), expose=["w"])
        admin.train("m", X | {"t": [0.0, 0.0]}, loss=gradwire.MeanSquaredError("y", "t"))
        admin.put("m", layers())
        admin.rollback("m", 2)
        check(user)
    with serving() as (_, user):
        check(user)


@pytest.mark.parametrize("token", [OTHER_USER, ADMIN])
def test_a_tape_is_for_its_own_token(guarded, user, token):
    tape = user.evaluate("layers", X, keep=gradwire.Keep(wrt="x")).tape
    with connect(guarded, token) as other, fails("NOT_FOUND"):
        gradwire.Tape(other, tape.handle).gradient()
    release = pb.ReleaseTapeRequest(tape=tape.handle).SerializeToString()
    path = "/gradwire.v1.Gradwire/ReleaseTape"
    assert raw_call(guarded, path, release, f"Bearer {token}") == "NOT_FOUND"
    with connect(guarded, USER) as same:
        assert gradwire.Tape(same, tape.handle).gradient()["x"].tolist() == [6, 6]


# ---- The token file ----


def test_the_token_file_as_people_save_it(server_binary, tmp_path):
    forms = ["admin {}", "  User   {}  ", "ADMIN\t{}", "user,{}", '"user","{}"', "admin: {}"]
    forms += ["user {}  # For billing", "user\t{}\t# For search"]
    lines = [form.format(f"{USER}{n}") for n, form in enumerate(forms)]
    file = tmp_path / "tokens.txt"
    text = "\r\n".join([lines[0], "", "# Café", f"#admin {UNKNOWN}", " \t", *lines])
    file.write_bytes(text.encode("utf-8-sig"))
    with gradwire.LocalServer(server_binary, "--token-file", file) as server:
        roles = [role_of(server, f"{USER}{n}") for n in range(len(forms))]
        assert roles == ["admin" if "admin" in form.lower() else "user" for form in forms]
        assert role_of(server, UNKNOWN) is None


@pytest.mark.parametrize(
    ("content", "mention"),
    [
        (None, "cannot be read"),
        (b"# Nobody yet\n", "no token"),
        (f"{ADMIN}\n".encode(), "line 1: expected `admin TOKEN`"),
        (f"\n{ADMIN} admin\n".encode(), "line 2"),
        (b"user Secret\n", "16 or more"),
        (f"user {USER}é\n".encode(), "ASCII"),
        (f"user {USER}\nadmin {USER}\n".encode(), "the other role"),
        (f"user {USER}\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_broken_token_file_is_named_but_not_quoted(server_binary, tmp_path, content, mention):
    file = tmp_path / "tokens"
    if content:
        file.write_bytes(content)
    said = refusal(server_binary, "--token-file", file)
    assert f"--token-file {file}" in said
    assert mention in said
    assert "Secret" not in said.replace(str(file), "")


def test_the_token_file_is_read_again(server_binary, tmp_path):
    file = tmp_path / "tokens"
    file.write_text(f"admin {ADMIN}\nadmin {USER}\n")
    with gradwire.LocalServer(server_binary, "--token-file", file, token=ADMIN) as server:
        server.client.put("layers", layers())
        with server.client.stream() as stream:
            stream.evaluate("layers", X)
            file.write_text(f"user {USER}\nadmin {OTHER_USER}\n")
            eventually(lambda: role_of(server, OTHER_USER) == "admin")
            assert (role_of(server, ADMIN), role_of(server, USER)) == (None, "user")
            with fails("UNAUTHENTICATED"):
                stream.evaluate("layers", X)

        file.write_text(f"{UNKNOWN}\n")
        eventually(lambda: "line 1" in server.log())
        assert (role_of(server, OTHER_USER), role_of(server, None)) == ("admin", None)
        assert "Secret" not in server.log()


def test_a_made_token_lasts_and_the_data_is_private(server_binary, tmp_path):
    data = tmp_path / "new/data"
    made = set()
    for _ in range(2):
        with gradwire.LocalServer(server_binary, "--make-token", "--data-dir", data) as server:
            role, token = (data / "tokens").read_text().split()
            made.add(token)
            assert (role, role_of(server, token), role_of(server, None)) == ("admin", "admin", None)
            assert str(data / "tokens") in server.log()
            assert token not in server.log()
            with connect(server, token) as client:
                client.put("layers", layers())
            modes = {path.name: path.stat().st_mode & 0o077 for path in [data, *data.rglob("*")]}
            assert len(modes) > 2
            assert not any(modes.values()), modes
    assert len(made) == 1


@pytest.mark.parametrize("form", ["text", "json"])
def test_no_token_reaches_the_log_or_the_metrics(server_binary, tokens, form):
    env = {"GRADWIRE_LOG_LEVEL": "debug", "GRADWIRE_TOKEN": ADMIN}
    flags = ["--token-file", tokens, "--log-format", form]
    with gradwire.LocalServer(server_binary, *flags, token=ADMIN, env=env) as server:
        assert server.client.list() == {}
        assert [role_of(server, token) for token in [USER, UNKNOWN]] == ["user", None]
        eventually(lambda: all(word in server.log() for word in ["ListGraphs", "UNAUTHENTICATED"]))
        assert "Secret" not in server.log() + server.metrics()
        if form == "json":
            assert all("message" in json.loads(line) for line in server.log().splitlines())


# ---- Where it listens, and TLS ----


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_unix_socket(server_binary, tmp_path_factory, form):
    address = f'unix:{tmp_path_factory.mktemp("s")}/café1 "\\n"'
    with gradwire.LocalServer(server_binary, "--listen", address, "--log-format", form) as server:
        assert server.address == address
        server.client.put("layers", layers())
        assert "layers" in Cli(address)("list")


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder of NAME.crt and NAME.key. "ca" signs "server" and "client", but not "stranger"."""
    folder = tmp_path_factory.mktemp("pem")
    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, more in {
        "ca": "",
        "stranger": "",
        "client": signed,
        "server": f"{signed} -addext subjectAltName=IP:127.0.0.1",
    }.items():
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
        subprocess.run(command.split(), cwd=folder, check=True)
    command = "openssl pkey -in server.key -aes128 -passout pass:words -out locked.key"
    subprocess.run(command.split(), cwd=folder, check=True)
    return folder


def tls_flags(pem):
    return ["--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key"]


def tls(pem, ca="ca", client=None):
    files = [f"{ca}.crt", *([f"{client}.key", f"{client}.crt"] if client else [])]
    return grpc.ssl_channel_credentials(*((pem / file).read_bytes() for file in files))


@pytest.fixture(scope="module")
def tls_server(server_binary, pem, tokens):
    flags = [*tls_flags(pem), "--token-file", tokens]
    with gradwire.LocalServer(server_binary, *flags, token=ADMIN, credentials=tls(pem)) as server:
        yield server


@pytest.fixture(scope="module")
def mutual_server(server_binary, pem):
    flags = [*tls_flags(pem), "--tls-client-ca", pem / "ca.crt"]
    with gradwire.LocalServer(
        server_binary, *flags, credentials=tls(pem, client="client")
    ) as server:
        yield server


def test_beyond_loopback_it_needs_authentication(server_binary, pem):
    for flags in [[], tls_flags(pem)]:
        assert "--allow-unauthenticated" in refusal(server_binary, "--listen", "0.0.0.0:0", *flags)


def test_a_flag_waives_authentication(server_binary):
    # No machine has this address, so the test leaves no port open.
    flags = ["--listen", "192.0.2.1:0", "--allow-unauthenticated"]
    assert "cannot listen on 192.0.2.1" in refusal(server_binary, *flags)


def test_tls(tls_server, pem):
    async def evaluate():
        async with gradwire.aio.Client(tls_server.address, USER, tls(pem), NO_PROXY) as client:
            return await client.evaluate("quadratic", {"x": x, "y": x})

    x = np.arange(300_000.0)
    tls_server.client.put("quadratic", QUADRATIC)
    np.testing.assert_array_equal(asyncio.run(evaluate())["z"], 4 * x * x + 2 * x)
    with connect(tls_server, None, tls(pem)) as client, fails("UNAUTHENTICATED"):
        client.list()
    for credentials in [None, tls(pem, ca="stranger")]:
        with connect(tls_server, ADMIN, credentials) as client, fails("UNAVAILABLE"):
            client.list()


def test_mutual_tls(mutual_server, pem):
    assert mutual_server.client.put("quadratic", QUADRATIC).name == "quadratic"
    for credentials in [None, tls(pem), tls(pem, client="stranger")]:
        with connect(mutual_server, None, credentials) as client, fails("UNAVAILABLE"):
            client.list()


@pytest.mark.parametrize(
    ("flag", "file"),
    [
        ("--tls-cert", "absent.crt"),
        ("--tls-cert", "server.key"),
        ("--tls-key", "server.crt"),
        ("--tls-key", "client.key"),
        ("--tls-key", "locked.key"),
        ("--tls-client-ca", "ca.key"),
        ("--tls-client-ca", "."),
    ],
)
def test_a_bad_certificate_or_key_is_named(server_binary, pem, flag, file):
    said = refusal(server_binary, *tls_flags(pem), flag, pem / file)
    assert f"{flag} {pem / file}: " in said
    assert "BEGIN" not in said


# ---- The CLI, and so the C++ client ----


def cli_of(server, **environment):
    cli = Cli(server.address)
    cli.environment |= {"GRADWIRE_TOKEN": "", **environment}
    return cli


def test_the_clis_token(guarded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "token").write_bytes(f"{ADMIN}\r\n".encode("utf-8-sig"))
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "m.onnxtxt").write_text(
        HEADER + "g (double[N] x) => (double[N] y) { a = Neg(x) b = Neg(a) y = Neg(b) }"
    )
    (tmp_path / "m.onnx").write_bytes(layers().SerializeToString())
    cli_of(guarded).fails(7, "list", "needs a token")

    cli = cli_of(guarded, GRADWIRE_TOKEN=f"{USER}\n")
    cli.fails(7, "put text m.onnxtxt", "admin")
    cli("put text --expose a m.onnxtxt --token-file token")
    cli("put binary m.onnx --expose w --expose hidden --token-file token")
    assert cli.json("eval text x=1 --tensor a")["tensors"] == {"a": [-1]}
    cli.fails(7, "eval text x=1 --tensor b", "'b'")
    assert sorted(cli.json("describe binary")["exposed"]) == ["hidden", "w"]
    assert cli.json("grad binary x=1,2 --wrt w")["tensors"]["w_grad"] == 9
    assert cli.json("info")["memory_bytes"] == guarded.client.info().limits["memory_bytes"]
    for file in ["absent", "empty", "."]:
        cli.fails(3, f"list --token-file {file}", f"{file}: ")


@pytest.mark.parametrize("token", [f"admin {ADMIN}", f"{ADMIN}\n{USER}", f"{ADMIN}é"])
def test_the_cli_refuses_a_malformed_token_without_quoting_it(guarded, token):
    for line in ["list", f"put quadratic {shlex.quote(str(QUADRATIC))}"]:
        result = cli_of(guarded, GRADWIRE_TOKEN=token).run(line)
        assert (result.returncode, result.stderr) == (
            1,
            "gradwire: a token must be one word of printable ASCII, without its role\n",
        )


def test_the_cli_over_tls(tls_server, mutual_server, pem, monkeypatch):
    monkeypatch.chdir(pem)
    cli = cli_of(tls_server, GRADWIRE_TOKEN=USER)
    assert cli.json("info --ca ca.crt")["threads"] > 0
    for flags in ["", "--tls", "--ca stranger.crt"]:
        cli.fails(5, f"info {flags}")
    cli.environment["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"] = "ca.crt"  # As if the system trusted it.
    assert cli.json("info --tls")["threads"] > 0

    cli = cli_of(mutual_server, GRADWIRE_CA="ca.crt")
    cli.fails(5, "info")
    cli.fails(5, "info --cert client.crt --key stranger.key")
    cli.fails(2, "info --cert client.crt", "--key")
    cli.fails(3, "info --ca ca.key", "ca.key: expected a certificate")
    cli.fails(3, "info --cert server.crt --key locked.key", "locked.key", "passphrase")
    assert cli.json("info --cert client.crt --key client.key")["threads"] > 0
    cli.environment |= {"GRADWIRE_CLIENT_CERT": "client.crt", "GRADWIRE_CLIENT_KEY": "client.key"}
    assert cli.json("info")["threads"] > 0
