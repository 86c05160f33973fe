import re
import subprocess
import sys

import numpy as np
from support import ROOT


def run(example, server_binary, *flags):
    command = [sys.executable, ROOT / "examples" / example, "--server-binary", server_binary]
    return subprocess.run([*command, *flags], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_lotka_volterra_recovers_the_true_rates(server_binary):
    output = run("lotka_volterra.py", server_binary)
    fitted = [float(rate) for rate in re.search(r"Fitted rates: (.*)", output)[1].split()]
    np.testing.assert_allclose(fitted, [1.5, 1, 3, 1], rtol=1e-4)
    # With a wrong Jacobian it might still get there, but not at Gauss-Newton's pace.
    assert int(re.search(r"(\d+) Jacobians", output)[1]) < 15


def test_poisson_comes_within_one_percent(server_binary):
    output = run("poisson.py", server_binary)
    assert float(re.search(r"Relative L2 error: ([\d.]+)%", output)[1]) < 1


def test_the_cnn_learns_from_a_few_rows(server_binary):
    flags = ["--rows", "4000", "--epochs", "1", "--min-accuracy", "0.75"]
    output = run("fashion_cnn.py", server_binary, *flags)
    validation, test = map(float, re.findall(r"accuracy:? ([\d.]+)%", output))
    assert abs(validation - test) < 4


def test_the_demo_learns_as_well_on_the_simulator(server_binary, tmp_path):
    def accuracy(device):
        flags = ["--device", device, "--output", tmp_path, "--epochs", "1", "--min-accuracy", "0.8"]
        output = run("fashion_mnist.py", server_binary, *flags)
        return float(re.search(r"Test accuracy: ([\d.]+)%", output)[1])

    assert abs(accuracy("npu-sim") - accuracy("cpu")) < 0.5
