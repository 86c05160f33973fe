"""Resizing, sampling and Fourier transforms have PyTorch's values and gradients, in float64."""

import itertools

import numpy as np
import onnx.parser
import pytest
import torch
from torch.nn import functional


def check(client, node, function, *inputs, integers=""):
    """`node` takes a, b, ..., which are `inputs`, and any constants declared in `integers`."""
    arrays = {name: value.numpy() for name, value in zip("abc", inputs, strict=False)}
    declared = ", ".join(f"double{list(a.shape)} {name}" for name, a in arrays.items())
    y = function(*(value.requires_grad_() for value in inputs))
    client.put(
        "m",
        onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 22]>
        g ({declared}) => (double{list(y.shape)} y) <{integers}> {{ y = {node} }}"""),
    )
    cotangent = torch.randn_like(y)
    ours = client.gradient("m", arrays, wrt=list(arrays), cotangent=cotangent.numpy())
    np.testing.assert_allclose(ours.value, y.detach(), rtol=0, atol=1e-11)
    for name, expected in zip(arrays, torch.autograd.grad(y, inputs, cotangent), strict=True):
        np.testing.assert_allclose(ours[name], expected, rtol=0, atol=1e-11, err_msg=name)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.manual_seed(sum(shape)))


def constant(name, values):
    return f"int64[{len(values)}] {name} = {{{', '.join(map(str, values))}}}"


RESIZES = {
    'nearest_mode = "floor", coordinate_transformation_mode = "asymmetric"': {"mode": "nearest"},
    'mode = "linear"': {"mode": "bilinear"},
    'mode = "cubic"': {"mode": "bicubic"},
    'mode = "cubic", coordinate_transformation_mode = "align_corners"': {
        "mode": "bicubic",
        "align_corners": True,
    },
    'mode = "linear", antialias = 1, exclude_outside = 1': {"mode": "bilinear", "antialias": True},
    'mode = "cubic", antialias = 1, exclude_outside = 1, cubic_coeff_a = -0.5': {
        "mode": "bicubic",
        "antialias": True,
    },
}


@pytest.mark.parametrize("attributes", RESIZES)
@pytest.mark.parametrize("size", [(26, 50), (5, 3), (13, 97)])
def test_resize(client, attributes, size):
    check(
        client,
        f"Resize<axes = [2, 3], {attributes}>(a, , , size)",
        lambda x: functional.interpolate(x, size, **RESIZES[attributes]),
        normal(2, 3, 13, 41),
        integers=constant("size", size),
    )


@pytest.mark.parametrize(
    ("mode", "axes"), [*itertools.product(["linear", "nearest"], [2, 3]), ("cubic", 2)]
)
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(client, mode, axes, padding, align):
    their_mode = mode if mode == "nearest" else f"bi{mode}"
    check(
        client,
        f'GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {align}>(a, b)',
        lambda x, grid: functional.grid_sample(x, grid, their_mode, padding, bool(align)),
        normal(2, 3, *(4, 5, 1)[:axes]),
        2 * normal(2, *(6, 7, 2)[:axes], axes),
    )


def test_grid_sample_at_the_centres_of_pixels(client):
    """Where a spatial transformer starts from."""
    centres = torch.linspace(-1, 1, 5, dtype=torch.float64)
    check(
        client,
        "GridSample<align_corners = 1>(a, b)",
        lambda x, grid: functional.grid_sample(x, grid, align_corners=True),
        normal(1, 2, 5, 5),
        torch.cartesian_prod(centres, centres).reshape(1, 5, 5, 2),
    )


@pytest.mark.parametrize("size", [(2, 1, 4, 5), (2, 1, 3, 4, 5)])
@pytest.mark.parametrize("align", [0, 1])
def test_affine_grid(client, size, align):
    check(
        client,
        f"AffineGrid<align_corners = {align}>(a, size)",
        lambda theta: functional.affine_grid(theta, size, bool(align)),
        normal(2, len(size) - 2, len(size) - 1),
        integers=constant("size", size),
    )


def test_col2im(client):
    check(
        client,
        "Col2Im<strides = [2, 1], dilations = [1, 2], pads = [1, 2, 1, 2]>(a, image, block)",
        lambda x: functional.fold(x, (7, 6), (3, 2), (1, 2), (1, 2), (2, 1)),
        normal(2, 3 * 6, 4 * 8),
        integers=f"{constant('image', (7, 6))}, {constant('block', (3, 2))}",
    )


def test_stft(client):
    def stft(x, window):
        spectra = torch.stft(x, 400, 160, window=window, center=False, return_complex=True)
        return torch.view_as_real(spectra.mT)

    signal, window = normal(2, 2000), normal(400)
    check(client, "STFT(a, hop, b)", stft, signal, window, integers="int64 hop = {160}")
