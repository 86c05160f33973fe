"""PyTorch modules as graphs to train, and graphs as steps in its autograd. Needs PyTorch."""

# mypy: disable-error-code="import-not-found, misc"

import os
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from gradwire import Client, Keep, Stream, Tape


def export(
    module: torch.nn.Module, args: tuple[Any, ...], path: str | os.PathLike[str], **options: Any
) -> None:
    """As `torch.onnx.export`, but each BatchNorm that is in training mode stays so.

    That exporter writes them all in inference mode, and then folds them into their neighbours.
    """
    import onnx_ir  # It comes with onnxscript, which only the exporter needs.

    program = torch.onnx.export(module, args, optimize=False, **options)
    updated = {
        f"{name}.running_mean".lstrip(".")
        for name, part in module.named_modules(remove_duplicate=False)
        if part.training
    }
    for node in program.model.graph.all_nodes():
        if node.op_type == "BatchNormalization" and node.inputs[3].name in updated:
            node.attributes.add(onnx_ir.AttrInt64("training_mode", 1))
            node.resize_outputs(3)
            normalised, mean, variance = node.outputs
            mean.name, variance.name = f"{normalised.name}_mean", f"{normalised.name}_variance"
    program.save(path)


def evaluate(
    client: Client | Stream,
    graph: str,
    inputs: Mapping[str, torch.Tensor],
    *,
    of: str,
    version: int | str | None = None,
    ttl: float | None = None,
    timeout: float | None = None,
) -> torch.Tensor:
    """Computes the tensor `of`, on the device of the first input.

    If an input requires a gradient, the server keeps a tape for as long as PyTorch keeps its own
    saved tensors, but at most `ttl` seconds between uses. `timeout` holds for each pass.
    """
    wanted = [name for name, x in inputs.items() if x.requires_grad and torch.is_grad_enabled()]
    result = client.evaluate(
        graph,
        {name: x.numpy(force=True) for name, x in inputs.items()},
        outputs=of,
        keep=Keep(of=of, wrt=wanted, ttl=ttl) if wanted else None,
        version=version,
        timeout=timeout,
    )
    device = next((x.device for x in inputs.values()), None)
    value = torch.as_tensor(result[of], device=device)
    if not wanted:
        return value
    forward_pass = (client, timeout, value, _owner_of(result.tape))
    return _OnTape.apply(forward_pass, *(inputs[name] for name in wanted))


class _OnTape(torch.autograd.Function):
    """Ties a value that has been computed to the inputs that its tape was kept for."""

    @staticmethod
    def forward(ctx: Any, forward_pass: tuple[Any, ...], *inputs: torch.Tensor) -> torch.Tensor:
        ctx.client, ctx.timeout, value, owner = forward_pass
        ctx.devices = [x.device for x in inputs]
        ctx.save_for_backward(owner)
        return value

    @staticmethod
    def backward(ctx: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "gradwire.torch gives first derivatives only, so it does not take "
                "create_graph=True; use the client's hvp, hessian or derivative"
            )
        (owner,) = ctx.saved_tensors
        tape = Tape(ctx.client, owner.numpy().tobytes().decode())
        gradients = tape.gradient(cotangent.numpy(force=True), timeout=ctx.timeout).values()
        pairs = zip(gradients, ctx.devices, strict=True)
        return None, *(torch.as_tensor(gradient, device=device) for gradient, device in pairs)


def _owner_of(tape: Tape) -> torch.Tensor:
    """A tensor that spells the tape's handle, and releases the tape when its memory is freed.

    As a saved tensor it follows autograd's own rules for retain_graph and checkpointing.
    """
    handle = np.frombuffer(tape.handle.encode(), np.uint8).copy()
    weakref.finalize(handle, _release, tape)
    return torch.from_numpy(handle)


def _release(tape: Tape) -> None:
    # A client that has been closed raises ValueError.
    with suppress(ValueError), tape:
        pass
