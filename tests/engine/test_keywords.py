"""Every supported NumPy function accepts each form of call that its signature allows."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose

from microgrift import Value
from microgrift.engine import NUMPY_OVERRIDES

MATRIX = np.array([[0.5, 0.25], [0.75, 0.875]])
# The required arguments other than operands, by parameter name.
OPTIONS = {
    **dict.fromkeys(["repeats", "reps", "indices_or_sections", "window_shape"], 2),
    **dict.fromkeys(["shift", "pad_width", "axis", "axis1", "source"], 1),
    **dict.fromkeys(["axis2", "destination"], 0),
    "shape": (1, 2, 2),
    "indices": np.array([[1, 0], [0, 0]]),
    "dtype": np.float32,
}
# The arguments that the signature shows as optional, but that this function requires.
EXTRA_ARGUMENTS = {
    np.clip: {"a_min": 0.3, "a_max": 0.8},
    np.reshape: {"shape": (4,)},
    np.take_along_axis: {"axis": 1},
    np.lib.stride_tricks.sliding_window_view: {"axis": 1},
}
BITWISE_UFUNCS = (np.invert, np.bitwise_and, np.bitwise_or)


def bind_arguments(function, operand):
    """Return an argument for every parameter of `function`, with the default if there is one."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        pytest.skip("this version of NumPy gives the function no signature")
    operand = operand > 0.6 if function in BITWISE_UFUNCS else operand
    values = OPTIONS | {"arrays": [operand] * 2, "tup": [operand] * 2, "kwargs": {}}
    values["operands"] = ("ij,jk", operand, operand)
    arguments = {
        name: values.get(name, operand) if p.default is p.empty else p.default
        for name, p in signature.parameters.items()
        if not (
            function is np.matmul and name in ("axes", "axis", "keepdims")
        )  # NumPy refuses them
    }
    return inspect.BoundArguments(signature, arguments | EXTRA_ARGUMENTS.get(function, {}))


def call_by_position(function, bound):
    return function(*bound.args, **bound.kwargs)


def call_by_keyword(function, bound):
    args, kwargs = [], {}
    for name, argument in bound.arguments.items():
        parameter = bound.signature.parameters[name]
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            kwargs[name] = argument
        elif parameter.kind is not parameter.VAR_KEYWORD:
            args += argument if parameter.kind is parameter.VAR_POSITIONAL else [argument]
    return function(*args, **kwargs)


def to_array(result):
    if isinstance(result, list | tuple):
        return np.array(list(map(to_array, result)))
    return result.data if isinstance(result, Value) else result


@pytest.mark.filterwarnings("ignore:Passing more than 2 positional")  # `out` of np.maximum
@pytest.mark.parametrize("call", [call_by_position, call_by_keyword])
@pytest.mark.parametrize(
    "function", [f for f in NUMPY_OVERRIDES if f is not np.where], ids=lambda f: f.__name__
)
def test_override_accepts_every_parameter_at_its_default(function, call):
    def evaluate(operand):
        bound = bind_arguments(function, operand)
        if isinstance(function, np.ufunc):
            bound.arguments.pop("signature")  # NumPy refuses it together with `dtype`
        return to_array(call(function, bound))

    assert_allclose(evaluate(Value(MATRIX)), evaluate(MATRIX), 1e-13)


@pytest.mark.parametrize(
    "expression",
    [
        'np.exp(v, order="K")',
        "np.sum(v, 0, None)",
        "np.sum(v, 1, None, None, True)",
        "np.max(v, 1, None, True)",
        "np.var(a=v)",
        "np.std(v, 0, None, None, 1, True)",
        'np.einsum("ij->j", v, casting="safe", order="K", dtype=None)',
        'np.clip(v, None, 0.6, order="K", subok=True)',
        'np.pad(v, 1, "reflect", reflect_type="even")',
        "np.stack(arrays=[v, v], axis=1)",
        "np.tile(A=v, reps=2)",
        "np.flip(m=v, axis=1)",
        "np.round(v, 1, None)",
        "np.argmax(v, 0, None)",
        "np.any(a=v, where=v > 0.6)",
        "v.astype(float, copy=False)",
        'v.copy(order="C")',
        'np.reshape(v, 4, "F")',
        'np.reshape(np.tile(v, 3), (3, -1), order="F")',
    ],
)
def test_numpy_call_with_optional_arguments_matches_numpy(expression):
    actual, expected = (eval(expression, {"np": np, "v": v}) for v in (Value(MATRIX), MATRIX))
    assert_allclose(to_array(actual), expected, 1e-13)


@pytest.mark.parametrize(
    "expression, hint",
    [
        ("np.sum(v, where=v.data > 0)", r"np\.sum.*where=.*v\[mask\]"),
        ("np.var(v, where=v > 0)", r"np\.var.*where=.*v\[mask\]"),
        ("v.mean(where=v > 0)", r"where=.*v\[mask\]"),
        ("np.exp(v, where=v > 0)", r"np\.exp.*where=.*np\.where"),
        ("np.max(v, initial=0)", r"initial=.*np\.maximum"),
        ("np.cumsum(v, 0, np.float32)", r"dtype=.*astype"),
        ("np.hstack([v, v], dtype=np.float32)", r"dtype=.*astype"),
        ("np.dot(a=v, b=v, out=np.eye(2))", r"out=.*a = a \+ v"),
        ("np.sum(v, 0, None, np.ones(2))", r"out=.*a = a \+ v"),
        ("np.ravel(v.T, 'K')", "order must be 'C' or 'F'"),
        ("np.reshape(v, 4, 'A')", "order must be 'C' or 'F'"),
        ("np.sort(v, order='name')", r"np\.sort on a Value: the keyword order= is not supported"),
        ("v.flatten(start_dim=1)", "reshape"),
    ],
)
def test_unsupported_argument_error_names_the_equivalent(expression, hint):
    with pytest.raises(TypeError, match=hint):
        eval(expression, {"np": np, "v": Value(MATRIX)})
