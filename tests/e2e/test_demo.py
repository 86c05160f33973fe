import re
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT


def test_one_epoch_learns_but_falls_short_of_a_high_bar(server_binary, tmp_path):
    command = [sys.executable, ROOT / "examples/fashion_mnist.py", "--server-binary", server_binary]
    command += ["--output", tmp_path / "new", "--epochs", "1", "--min-accuracy", "0.99"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert (done.returncode, done.stderr) == (1, "The accuracy is below 99%\n")
    assert float(re.search(r"Test accuracy: ([\d.]+)%", done.stdout)[1]) > 83
    assert re.search(r'gradwire_training_steps_total{graph="fashion"} 938\n', done.stdout)
    red, _, blue = np.array(Image.open(tmp_path / "new/saliency.png"), int).transpose(2, 0, 1)
    assert (red - blue).min() < -200 < 200 < (red - blue).max()
    port = int(re.search(r"Serving at 127.0.0.1:(\d+)", done.stdout)[1])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
