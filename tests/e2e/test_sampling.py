"""Sampling, signal and quantised operators, at sizes and with faults beyond the operator table."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support import assert_close, fails, model, normal, onnx_type


def graph_of(node, inputs, output="float64"):
    declared = (f"{onnx_type(a.dtype.name)}{list(a.shape) or ''} {n}" for n, a in inputs.items())
    return model(f"({', '.join(declared)}) => ({onnx_type(output)}[] y) {{ y = {node} }}")


@pytest.fixture
def run(client, put):
    def run(node, output="float64", **inputs):
        inputs = {name: np.asarray(value) for name, value in inputs.items()}
        return client.evaluate(put(graph_of(node, inputs, output)), inputs)["y"]

    return run


def reference(node, output="float64", **inputs):
    return ReferenceEvaluator(graph_of(node, inputs, output)).run(None, inputs)[0]


def as_pairs(z):
    return np.stack([z.real, z.imag], -1)


# Short, smooth, a short prime, a long prime, one with a long prime factor, and too long for n^2.
@pytest.mark.parametrize("length", [1, 31, 400, 251, 1009, 6 * 257, 1 << 17])
def test_dft_of_any_length(run, length):
    x = normal(2, length, 2)
    z = x[..., 0] + 1j * x[..., 1]
    assert_close(run("DFT(x)", x=x), as_pairs(np.fft.fft(z)))
    assert_close(run("DFT<onesided = 1>(x)", x=x[..., :1]), as_pairs(np.fft.rfft(z.real)))
    real = run("DFT<inverse = 1, onesided = 1>(x, n)", x=x, n=length)
    assert_close(real[..., 0], np.fft.irfft(z, length))


@pytest.mark.parametrize("centered", [0, 1])
@pytest.mark.parametrize("most", [3, 1 << 62])
def test_non_max_suppression_of_many_boxes(run, centered, most):
    random = np.random.default_rng(0)
    inputs = {
        "boxes": random.random((2, 70, 4), np.float32),
        "scores": random.random((2, 3, 70), np.float32).round(1),  # With ties.
        "most": np.array([most]),
        "overlap": np.float32([0.4]),
        "least": np.float32([0.1]),
    }
    node = f"NonMaxSuppression<center_point_box = {centered}>({', '.join(inputs)})"
    np.testing.assert_array_equal(run(node, "int64", **inputs), reference(node, "int64", **inputs))


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_of_regions_large_small_empty_and_outside(run, mode):
    regions = [[0.3, 1, 8.5, 6], [2, 2, 2.5, 3.1], [4, 4, 4, 4], [-5, -4, 14, 3], [6, 5, 1, 2]]
    inputs = {"x": normal(2, 3, 7, 9), "r": np.array(regions), "i": np.array([1, 0, 0, 1, 1])}
    node = f'RoiAlign<mode = "{mode}", output_height = 2, output_width = 3>(x, r, i)'
    ours = run(node, **inputs)
    assert not ours[[2, 4]].any()
    inputs |= {name: inputs[name][[0, 1, 3]] for name in "ri"}
    assert_close(ours[[0, 1, 3]], reference(node, **inputs))


def test_deformable_convolution_by_whole_steps_is_a_shifted_one(run):
    x, w = normal(2, 6, 7, 8), normal(4, 3, 2, 3)
    offsets = np.zeros((2, 3, 6, 2, 3, 4))  # [N, offset groups, taps, axes, places...]
    offsets[:, 1, :, 1] = 1
    shifted = x.copy()
    shifted[:, 2:4] = np.pad(x[:, 2:4, :, 1:], [(0, 0)] * 3 + [(0, 1)])
    window = "group = 2, strides = [2, 1], dilations = [1, 2]"
    node = f"DeformConv<{window}, offset_group = 3>(x, w, offsets)"
    ours = run(node, x=x, w=w, offsets=offsets.reshape(2, -1, 3, 4))
    assert_close(ours, reference(f"Conv<{window}>(x, w)", x=shifted, w=w))


@pytest.mark.parametrize("depth", [256, 4001])
def test_integer_products_are_exact(run, depth):
    a, b = np.random.default_rng(0).integers(250, 256, (2, 5, depth), np.uint8)
    expected = a.astype(np.int64) @ b.T.astype(np.int64)
    np.testing.assert_array_equal(run("MatMulInteger(a, b)", "int32", a=a, b=b.T), expected)
    convolved = run("ConvInteger(a, b)", "int32", a=a[..., None], b=b[..., None])
    np.testing.assert_array_equal(convolved[..., 0], expected)


def test_places_that_are_not_finite_stay_in_their_own_sample(run):
    x = np.array([[[np.inf, 2, 3]]])
    grid = np.array([[[np.inf], [-1e300], [np.nan], [0]]])
    y = run("GridSample<align_corners = 1>(x, grid)", x=x, grid=grid)
    np.testing.assert_array_equal(y, [[[0, 0, np.nan, 2]]])


IMAGE = np.ones((1, 1, 4, 4))
REGION = np.array([[0.0, 0, 2, 2]])
FAULTS = [
    ("Resize(a, , b)", [IMAGE, [1.0, 1, 2]], "4 of them"),
    ("Resize(a, , b)", [IMAGE, [1, 1, np.nan, 1]], "a scale cannot be nan"),
    ("Resize(a, , , b)", [IMAGE, [1, 1, -2, 2]], "a size cannot be -2"),
    ("Resize(a, , , b)", [np.ones(0), [2]], "an empty axis"),
    ("Resize(a)", [IMAGE], "one of 'scales' and 'sizes'"),
    ("GridSample(a, b)", [IMAGE, np.ones((1, 2, 2, 3))], "grid"),
    ("GridSample(a, b)", [np.ones((1, 1, 0)), np.ones((1, 2, 1))], "without pixels"),
    ("AffineGrid(a, b)", [np.ones((1, 2, 3)), [2, 1, 4, 4]], "'theta' must have shape"),
    ("Col2Im(a, b, c)", [np.ones((1, 2, 3)), [5], [2]], "[N, C * 2, 4]"),
    ("Col2Im(a, b, c)", [np.ones((1, 2, 3)), [5], [0]], "a window's size"),
    ("DeformConv(a, b, c)", [IMAGE, IMAGE, IMAGE], "'offset' must have shape"),
    ("RoiAlign(a, b, c)", [IMAGE, REGION, [1]], "index 1"),
    ("RoiAlign<output_width = 0>(a, b, c)", [IMAGE, REGION, [0]], "the output's size"),
    ("DFT(a)", [np.ones((1, 4, 3))], "must be 1 or 2"),
    ("DFT(a, b)", [np.ones((1, 4, 1)), 0], "'dft_length' must be"),
    ("STFT(a, b, , c)", [np.ones((1, 4, 1)), 1, 5], "longer than the signal"),
    ("DequantizeLinear(a, b)", [np.ones((2, 3), np.int8), [1.0, 2]], "have shape [3]"),
]


@pytest.mark.parametrize(("node", "inputs", "message"), FAULTS)
def test_faults_are_named(run, node, inputs, message):
    with fails("INVALID_ARGUMENT", message):
        run(node, **dict(zip("abc", inputs, strict=False)))


@pytest.mark.parametrize(
    ("node", "inputs"),
    [
        ("Resize(a, , b)", [IMAGE, [1, 1, 1e300, 1e300]]),
        ('Resize<mode = "cubic">(a, , , b)', [np.ones(2), [1 << 39]]),
        ("RoiAlign(a, b, c)", [IMAGE, REGION * 1e5, [0]]),
        ("RoiAlign(a, b, c)", [IMAGE, REGION * 1e300, [0]]),
        ("DFT(a, b)", [np.ones((1000, 4, 1)), 1 << 29]),
    ],
)
def test_absurd_sizes_are_refused(run, node, inputs):
    with fails("RESOURCE_EXHAUSTED"):
        run(node, **dict(zip("abc", inputs, strict=False)))
