"""ONNX's own node tests, over gRPC.

Run as a script, it lists by operator what does not match: test_onnx_backend.py [WORD_IN_NAME]
"""

import collections
import sys
import warnings

import grpc
import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from support import SERVER

import gradwire

# These cases hold one generator's draws, which no other gives. Types and shapes must still match.
RANDOM_DRAWS = {
    "bernoulli",
    "bernoulli_expanded",
    "bernoulli_double",
    "bernoulli_double_expanded",
    "bernoulli_seed",
    "bernoulli_seed_expanded",
    "training_dropout",
    "training_dropout_mask",
    "training_dropout_default",
    "training_dropout_default_mask",
}

# How the names of the cases that must be UNIMPLEMENTED start, and what the message must name.
REFUSALS = {
    "ai_onnx_ml_tree_ensemble_": "TreeEnsemble",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "runtimes disagree",
    "dequantizepacked_": "DequantizePacked",
    "image_decoder_": "ImageDecoder",
    "maxunpool_export_4d": "at most 3 spatial axes",
    "not_": "opset 1 ",
    "optional_get_element_optional_": "optionals",
    "optional_has_element_optional_": "optionals",
    "optional_has_element_tensor_": "optionals",
    "scan_sum": "Scan before opset 9",
    "tfidfvectorizer_": "TfIdfVectorizer",
}


def as_array(value):
    """None for anything but a tensor of one of NumPy's own numeric dtypes."""
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return None
    return np.asarray(value) if value.dtype.kind in "biuf" and value.dtype.isbuiltin == 1 else None


def numeric_cases():
    with warnings.catch_warnings(action="ignore"):
        every_case = load_model_tests(kind="node")
    for case in every_case:
        (data,) = case.data_sets
        inputs, outputs = ([as_array(value) for value in values] for values in data)
        if all(array is not None for array in inputs + outputs):
            yield case.name.removeprefix("test_"), (case.model, inputs, outputs)


CASES = dict(numeric_cases())
REFUSED = {
    name: cause for name in CASES for start, cause in REFUSALS.items() if name.startswith(start)
}


def check(client, name):
    model, inputs, outputs = CASES[name]
    client.put("case", model)
    feeds = {spec.name: array for spec, array in zip(model.graph.input, inputs, strict=False)}
    results = client.evaluate("case", feeds, training="training" in name)
    for spec, expected in zip(model.graph.output, outputs, strict=True):
        actual = results[spec.name]
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), spec.name
        if name in RANDOM_DRAWS:
            continue
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5, err_msg=spec.name)
        else:
            np.testing.assert_array_equal(actual, expected, spec.name)


@pytest.mark.parametrize("name", CASES)
def test_case(client, name):
    if name not in REFUSED:
        check(client, name)
        return
    with pytest.raises(gradwire.Error, match=REFUSED[name]) as caught:
        check(client, name)
    assert caught.value.code is grpc.StatusCode.UNIMPLEMENTED


def test_at_least_96_percent_match():
    exceptions = RANDOM_DRAWS | REFUSED.keys()
    assert exceptions <= CASES.keys()
    assert len(CASES) - len(exceptions) >= 0.96 * len(CASES) > 1400


def report(word=""):
    """Prints each case with `word` in its name that fails or is refused, by operator."""
    names = [name for name in CASES if word in name]
    faults = collections.defaultdict(list)
    with gradwire.LocalServer(SERVER) as server:
        for name in names:
            try:
                check(server.client, name)
            except (gradwire.Error, AssertionError) as error:
                model = CASES.get(name.split("_expanded")[0], CASES[name])[0]
                reason = " ".join(str(error).split())[:300]
                faults[model.graph.node[-1].op_type].append(f"  {name}: {reason}")
    for operator, lines in sorted(faults.items()):
        print(f"{operator} ({len(lines)})", *lines, sep="\n")
    print(f"{sum(map(len, faults.values()))} of {len(names)} cases fail or are refused")


if __name__ == "__main__":
    report(*sys.argv[1:])
