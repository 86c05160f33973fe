"""Gradwire's operators, weights and custom rules for onnxscript, which importing this needs."""

import inspect
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.defs import OpSchema
from onnxscript import OnnxFunction
from onnxscript.values import Op, Opset

_DOMAIN = "ai.gradwire"
_FLOATS = ["tensor(float16)", "tensor(float)", "tensor(double)"]


def _schema(name: str, *required: str, takes_more: bool = False) -> OpSchema:
    """It lets onnxscript give a literal the dtype of x."""
    parameter, option = OpSchema.FormalParameter, OpSchema.FormalParameterOption
    inputs = [parameter(n, "tensor(int64)" if n == "shape" else "T") for n in required]
    if takes_more:
        # Optional inputs get no names: onnxscript would move a keyword into a skipped one's place.
        inputs.append(parameter("*", "T", param_option=option.Variadic, min_arity=0))
    return OpSchema(
        name,
        _DOMAIN,
        1,
        inputs=inputs,
        outputs=[parameter("y", "T")],
        type_constraints=[("T", _FLOATS, "")],
    )


_SCHEMAS = {
    schema.name: schema
    for schema in [
        _schema("GeneralRelu", "x", takes_more=True),
        _schema("Log1p", "x"),
        _schema("MaxToShape", "x", "shape"),
        _schema("StopGradient", "x"),
        _schema("SumToShape", "x", "shape"),
        _schema("Swish", "x", "beta"),
    ]
}


class _Operators(Opset):
    """Holds its own schemas, so that ONNX's global registry is left alone."""

    def __contains__(self, name: str) -> bool:
        return name in _SCHEMAS

    def __getitem__(self, name: str) -> Op:
        if name not in _SCHEMAS:
            raise AttributeError(f"{_DOMAIN} has no operator {name}, only {', '.join(_SCHEMAS)}")
        return Op(self, name, _SCHEMAS[name])

    def __getattr__(self, name: str) -> Op:
        return self[name]


gw = _Operators(_DOMAIN, 1)
"""Gradwire's operators, such as `gw.StopGradient(x)`. Only a server can run them."""

training = Opset("ai.onnx.preview.training", 1)
"""For `training.Gradient(x, xs=["x"], y="y")`."""

Script = OnnxFunction[..., Any]


def to_model(
    main: Script,
    *,
    weights: Mapping[str, ArrayLike] | None = None,
    backward: Mapping[Script, Script] | None = None,
) -> onnx.ModelProto:
    """The model of a script function.

    Args:
        weights: Initial values for some of its parameters, which become weights.
        backward: Custom rules for functions that it calls. A rule takes the function's inputs and
            then a cotangent for each output, and returns a cotangent for each input.
    """
    model: onnx.ModelProto = main.to_model_proto()  # type: ignore[no-untyped-call]
    _declare_outputs(model.graph, main)
    for name, value in (weights or {}).items():
        _make_weight(model.graph, name, value)
    for rule in (backward or {}).values():
        for callee in rule.function_ir.get_called_functions().values():
            _add_function(model, callee.to_function_proto())
    for function, rule in (backward or {}).items():
        if not _has_function(model, function.domain, function.name):
            raise ValueError(f"{main.name} never calls {function.name}, which has a backward rule")
        renamed = rule.to_function_proto()
        renamed.domain, renamed.name = function.domain, f"{function.name}_backward"
        _add_function(model, renamed)
    _share_imports(model)
    return model


def _declare_outputs(graph: onnx.GraphProto, main: Script) -> None:
    """onnxscript forgets the return type of a function that holds a nested one."""
    if returned := inspect.get_annotations(main.function, eval_str=True).get("return"):
        for output, annotation in zip(graph.output, get_args(returned) or [returned], strict=True):
            output.type.CopyFrom(annotation.to_type_proto())


def _share_imports(model: onnx.ModelProto) -> None:
    """onnxscript does not import an opset that only a loop or a branch uses."""
    lists = [model.opset_import, *(function.opset_import for function in model.functions)]
    versions = {opset.domain: opset.version for opset in (gw, training)}
    versions |= {opset.domain: opset.version for imports in lists for opset in imports}
    for imports in lists:
        for domain in sorted(versions.keys() - {opset.domain for opset in imports}):
            imports.add(domain=domain, version=versions[domain])


def _make_weight(graph: onnx.GraphProto, name: str, value: ArrayLike) -> None:
    declared = next((spec for spec in graph.input if spec.name == name), None)
    if declared is None:
        raise ValueError(f"weight '{name}' is not a parameter of {graph.name}")
    element_type = declared.type.tensor_type.elem_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element_type) if element_type else None
    graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
    graph.input.remove(declared)


def _has_function(model: onnx.ModelProto, domain: str, name: str) -> bool:
    return any((known.domain, known.name) == (domain, name) for known in model.functions)


def _add_function(model: onnx.ModelProto, function: onnx.FunctionProto) -> None:
    if not _has_function(model, function.domain, function.name):
        model.functions.append(function)
