"""Loading plugins, the conformance tool, and the example that builds outside the tree."""

import re
import subprocess

import numpy as np
import pytest
from support import ROOT, SERVER, model

import gradwire

SIMULATOR = SERVER.with_name("gradwire-plugin-npu-sim.so")
OPENVINO = SERVER.with_name("gradwire-plugin-openvino.so")
EXAMPLE = (ROOT / "examples/plugin/relu_device.c").read_text()


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def conformance(*arguments):
    return run(SERVER.with_name("gradwire-conformance"), *arguments)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Compiles a plugin's source against the installed header alone."""
    prefix = tmp_path_factory.mktemp("prefix")
    install = ["cmake", "--install", SERVER.parents[1], "--component", "plugin", "--prefix", prefix]
    subprocess.run(install, check=True, capture_output=True)

    def compile_plugin(source):
        library = tmp_path_factory.mktemp("plugin") / "relu_device.so"
        flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-Wno-unused", "-shared", "-fPIC"]
        command = ["gcc", *flags, "-I", prefix / "include", "-xc", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
        return library

    return compile_plugin


def test_the_simulator_conforms():
    result = conformance(SIMULATOR)
    assert (result.returncode, "0 checks failed" in result.stdout) == (0, True), result.stdout


@pytest.mark.skipif(not OPENVINO.exists(), reason="the openvino plugin is not built")
def test_openvino_conforms():
    result = conformance(OPENVINO, "target=CPU")
    assert (result.returncode, "0 checks failed" in result.stdout) == (0, True), result.stdout


@pytest.mark.parametrize(
    ("old", "new", "mention"),
    [
        ("x[i] < 0 ? 0 : x[i]", "x[i] < 0 ? 0 : x[i] * 1.001f", "FAILED Relu of float32[7]"),
        ("? 0 : x[i];", "? 0 : ((float*)x)[i]++;", "a second run on the same buffers"),
        ("if (is_relu && program->input_count == 1)", "if (0)", "0 programs ran"),
        ("memcpy(to, from, bytes);", "memcpy(to, from, bytes & ~3U);", "buffers keep their bytes"),
    ],
)
def test_the_conformance_tool_finds_faults(build, old, new, mention):
    result = conformance(build(EXAMPLE.replace(old, new)))
    assert (result.returncode, mention in result.stdout) == (1, True), result.stdout


def test_the_example_conforms_and_serves(build):
    library = build(EXAMPLE)
    assert conformance(library).returncode == 0
    graph = "(float[N] x) => (float[N] y) { a = Relu(x) b = Neg(a) c = Relu(x) y = Sub(c, b) }"
    with gradwire.LocalServer(SERVER, "--plugin", f"relu={library}", "--device", "relu") as server:
        places = server.client.put("m", model(graph)).placements
        assert {(place.operation, place.device, place.reason) for place in places} == {
            ("Relu", "relu", ""),
            ("Neg", "cpu", "it runs only Relu"),
            ("Sub", "cpu", "it runs only Relu"),
        }
        y = server.client.evaluate("m", {"x": np.arange(-10, 10, dtype="float32")})["y"]
        np.testing.assert_array_equal(y, 2 * np.arange(-10, 10).clip(0))


def test_the_commands_in_the_docs_run(tmp_path):
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)[1]
    (tmp_path / "build").symlink_to(SERVER.parents[1])
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    subprocess.run(["bash", "-ec", commands], cwd=tmp_path, check=True)


def refusal(tmp_path, *flags):
    result = run(SERVER, "--data-dir", tmp_path, *flags)
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize(
    ("old", "new", "mention"),
    [
        (".abi = GW_PLUGIN_ABI", ".abi = 7", "it is for plugin ABI 7, and this is ABI 1"),
        (".struct_size = sizeof(GwPluginApi)", ".struct_size = 32", "its table has 32 bytes"),
        (".wait = Wait,", "", "its table has no `wait`"),
        ("* GwGetPluginApi(", "* Misspelt(", "no GwGetPluginApi"),
        ("alignment = sizeof(float)", "alignment = 24", "not a power of two"),
        ("options->count > 0", "1", "it failed to open: it has no options"),
    ],
)
def test_a_broken_plugin_is_refused_with_the_reason(build, tmp_path, old, new, mention):
    message = refusal(tmp_path, "--plugin", f"mine={build(EXAMPLE.replace(old, new))}")
    assert "device 'mine'" in message.replace("\\'", "'")
    assert mention in message


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        (["--device", "npu"], "there is no device"),
        (["--plugin", "mine=/no/such.so"], "No such file"),
        (["--plugin", "../x"], "letters"),
        (["--plugin", "cpu"], "already"),
        (["--plugin-option", "npu-sim:fault=hang"], "a plugin that is loaded"),
        (["--device", "npu-sim", "--plugin-option", "npu-sim:colour=red"], "there is no option"),
    ],
)
def test_a_bad_flag_is_named(tmp_path, flags, mention):
    assert mention in refusal(tmp_path, *flags)
