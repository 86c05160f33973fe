import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example):
    command = [sys.executable, EXAMPLES / example, "--server-binary", os.environ["GRADWIRE_SERVER"]]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_integrated_gradients_are_complete_and_pick_out_the_telling_words():
    output = run("integrated_gradients.py")
    total, change = map(float, re.search(r"sum to (\S+), .* by (\S+)\.", output).groups())
    assert total == pytest.approx(change, rel=1e-2)
    scores = {word: float(score) for word, score in re.findall(r"(\w+) +([+-]\d\S+)", output)}
    assert scores["thin"] < 0 < scores["wonderful"]


def test_fine_tuning_improves_the_served_version_without_a_gap():
    output = run("fine_tune.py")
    before, after = map(int, re.findall(r"accuracy of \w+: (\d+)%", output))
    assert before < 60 < 90 < after
    calls = re.findall(r"answered by version (\d+): (\d+)", output)
    assert [version for version, _ in calls] == ["1", "2"]
    assert int(calls[0][1]) > 10
    assert float(re.search(r"version 2 differ by (\S+)", output)[1]) < 1e-5
