import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/integrated_gradients.py"


def test_the_scores_are_complete_and_pick_out_the_telling_words():
    command = [sys.executable, EXAMPLE, "--server-binary", os.environ["GRADWIRE_SERVER"]]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    total, change = map(float, re.search(r"sum to (\S+), .* by (\S+)\.", output).groups())
    assert total == pytest.approx(change, rel=1e-2)
    scores = {word: float(score) for word, score in re.findall(r"(\w+) +([+-]\d\S+)", output)}
    assert scores["thin"] < 0 < scores["wonderful"]
