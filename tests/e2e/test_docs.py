"""Runs each page's Python blocks and grpcurl blocks, in order, against a server of its own."""

import os
import re
import subprocess
import sys
import types

import pytest
from support import ROOT

ADDRESS = "127.0.0.1:8500"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
GRPCURL_COMMAND = re.compile(r"(^|\|)\s*grpcurl ", re.MULTILINE)


def examples(page):
    """The language, the number of lines before it and the code of each block to run.

    A block that needs PyTorch runs in tests/peers instead.
    """
    text = page.read_text()
    return [
        (block[1], text.count("\n", 0, block.start(2)), block[2])
        for block in BLOCK.finditer(text)
        if (block[1] == "python" and "import torch" not in block[2])
        or (block[1] == "sh" and GRPCURL_COMMAND.search(block[2]))
    ]


PAGES = [page for page in [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")] if examples(page)]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_examples_run(page, fresh_server, server_binary, tmp_path, monkeypatch, request):
    # What a reader has in a built checkout, in a folder that examples may write to.
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build/bin").mkdir(parents=True)
    (tmp_path / "build/bin/gradwire-server").symlink_to(server_binary)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    # onnxscript looks up a function's globals by the name of its module.
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    for language, lines_before, written in examples(page):
        code = "\n" * lines_before + written.replace(ADDRESS, fresh_server.address)
        assert ":8500" not in code, f"examples must spell the server's address {ADDRESS}"
        if language == "python":
            exec(compile(code, page, "exec"), vars(module))
        else:
            path = f"{request.getfixturevalue('grpcurl_binary').parent}:{os.environ['PATH']}"
            command = ["bash", "-euo", "pipefail", "-c", code, page]
            subprocess.run(command, check=True, env=os.environ | {"PATH": path})
