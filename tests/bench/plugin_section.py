"""Times what the openvino plugin adds to OpenVINO, with the client and gRPC counted against it."""

from contextlib import closing

from .rows import RESNET_EVALUATE
from .sides import client
from .timing import Settings, Timing, measure

FLAGS = ("--device", "openvino", "--plugin-option", "openvino:target=CPU")


def measure_plugin(settings: Settings) -> Timing:
    """OpenVINO's best form. Its `engine` is the time through the server."""
    with closing(client.forms(RESNET_EVALUATE, settings, *FLAGS)) as forms:
        timings = measure("openvino", RESNET_EVALUATE, next(forms), settings, peer=True)
    return min(timings, key=lambda timing: timing.ratio)
