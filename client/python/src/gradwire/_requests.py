"""Arguments that several calls take, and the fields that they become."""

from collections.abc import Iterable
from typing import Any, Literal

from gradwire import _proto as pb
from gradwire._error import invalid_argument
from gradwire._tensors import remember

Names = str | Iterable[str]
Mode = Literal["auto", "forward", "reverse"]
# A version's number or a label. None is the one labelled "prod", or else the latest.
VersionRef = int | str | None

_MODES = {"auto": None, "forward": "FORWARD", "reverse": "REVERSE"}


def to_names(names: Names | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    return (names,) if isinstance(names, str) else tuple(names)


def select(version: VersionRef) -> dict[str, Any]:
    """The field of a request that chooses this version."""
    return {"label" if isinstance(version, str) else "version": version}


@remember
def evaluate_request(
    graph: str, version: VersionRef, training: bool, outputs: tuple[str, ...] | None
) -> bytes:
    """An EvaluateRequest without its tensors."""
    return pb.EvaluateRequest(
        graph=graph, **select(version), training=training, outputs=outputs, encoding="RAW"
    ).SerializeToString()


@remember
def gradient_request(
    kind: str,
    graph: str,
    version: VersionRef,
    training: bool,
    of: str | None,
    wrt: tuple[str, ...] | None = None,
    mode: Mode = "auto",
) -> bytes:
    """A GradientRequest without its tensors."""
    if mode not in _MODES:
        raise invalid_argument(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
    return pb.GradientRequest(
        graph=graph,
        **select(version),
        training=training,
        of=of,
        wrt=wrt,
        encoding="RAW",
        kind=kind,
        mode=_MODES[mode],
    ).SerializeToString()
