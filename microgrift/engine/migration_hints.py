"""Error messages that translate the names of PyTorch and micrograd."""

from typing import NoReturn

import numpy as np

from .methods import ArrayMethods
from .protocols import NUMPY_OVERRIDES

# The methods and attributes of a tensor. Many are also functions, as in `torch.clamp(v, 0, 1)`.
_VALUE_HINTS = {
    "retain_grad": "nothing, since every Value retains its gradient",
    "view": "v.reshape(...)",
    "unsqueeze": "np.expand_dims(v, axis) or v[:, None]",
    "permute": "v.transpose(axes)",
    "expand": "np.broadcast_to(v, shape)",
    "chunk": "np.split(v, count, axis)",
    "t": "v.T",
    "clamp": "v.clip(min, max)",
    "pow": "v ** n",
    **dict.fromkeys(["mm", "bmm", "matmul"], "a @ b"),
    "masked_fill": "where(mask, number, v)",
    "norm": "np.linalg.norm(v)",
    "gather": "np.take_along_axis(v, indices, axis)",
    **{name: f"np.{name}(v, ...)" for name in ("sort", "split", "flip", "roll", "tril", "triu")},
    **{name: f"np.{name}(v)" for name in ("floor", "ceil", "sign", "square", "tan")},
    **dict.fromkeys(["numel", "nelement"], "v.size"),
    "dim": "v.ndim",
    "float": "v.astype(float), or v.astype(np.float32)",
    "double": "v.astype(float)",
    "long": "v.astype(int)",
    "to": "v.astype(dtype) for a dtype, and just v for a device",
    "clone": "v.copy()",
    "numpy": "v.data",
    "requires_grad_": "v.requires_grad = ...",
    **dict.fromkeys(["add_", "sub_", "mul_", "zero_"], "v.data += ... or the like, on a leaf"),
    **dict.fromkeys(["cpu", "cuda", "contiguous"], "just v"),
    "multinomial": "np.random.default_rng().choice(len(v), p=v.data), for a vector v",
    "topk": "np.sort(v)[..., -k:] for the values, or np.argsort(v.data)[..., -k:] for the indices",
    "_prev": "v.inputs",
    "_op": "v.op.name",
}
# The names in `torch` and `torch.nn`.
_PACKAGE_HINTS = {
    **_VALUE_HINTS,
    **dict.fromkeys(["tensor", "Tensor", "from_numpy"], "Value(data)"),
    **{name: f"np.{name}(...)" for name in ("zeros", "ones", "arange", "linspace", "eye")},
    "randn": "Value(np.random.default_rng().normal(size=...))",
    "manual_seed": "seed=... in each layer's constructor",
    "cat": "concatenate",
    "Parameter": "microgrift.Parameter",
    "Linear": 'Layer(nin, nout, "linear")',
    **dict.fromkeys(["ModuleList", "ParameterList"], "a list"),
    **dict.fromkeys(["ModuleDict", "ParameterDict"], "a dict"),
    **{
        name: f'the activation "{name.lower()}" in Layer or Sequential, or v.{name.lower()}()'
        for name in ("ReLU", "Tanh", "Sigmoid", "Softmax", "Softplus", "ELU")
    },
    "LeakyReLU": 'the activation "leaky_relu" in Layer or Sequential, or v.leaky_relu()',
    **dict.fromkeys(["GELU", "gelu"], "v * (1.702 * v).sigmoid(), which approximates it"),
    **dict.fromkeys(["MSELoss", "mse_loss"], "mse(prediction, target)"),
    **dict.fromkeys(["L1Loss", "l1_loss"], "mae(prediction, target)"),
    "CrossEntropyLoss": "cross_entropy(logits, target)",
    "BCELoss": "binary_cross_entropy(probabilities, target)",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits(logits, target)",
    "BatchNorm2d": "BatchNorm1d on x.reshape(N, C, H * W), and reshape its output to x.shape",
    "Conv1d": "Conv2d with kernel_size=(1, k), on x[:, :, None]",
    "AvgPool2d": "x.reshape(N, C, H // k, k, W // k, k).mean((3, 5))",
    "DataLoader": "fit(..., batch_size=...), or X[indices] for batches of random indices",
    "one_hot": "np.eye(class_count)[labels]",
    "functional": "a method such as v.relu(), or a loss such as microgrift.cross_entropy",
    "optim": "microgrift.SGD, microgrift.Adam or microgrift.AdamW",
    "clip_grad_norm_": "microgrift.clip_grad_norm(params, max_norm)",
}


def create_attribute_error(name: str, package_name: str) -> AttributeError:
    """Return the error for a name that a package lacks, with its equivalent if one is known."""
    if name in _PACKAGE_HINTS:
        hint = f"; write {_PACKAGE_HINTS[name]}"
    elif not name.startswith("_") and callable(getattr(ArrayMethods, name, None)):
        hint = f"; write the method v.{name}(...)"
    elif callable(function := vars(np).get(name)) and function in NUMPY_OVERRIDES:
        hint = f"; write np.{name}(...), which accepts Values"
    else:
        hint = ""
    return AttributeError(f"{package_name} has no attribute {name!r}{hint}")


class _Hint:
    """A descriptor for an attribute that does not exist, and raises with a hint when accessed.

    A `__getattr__` method would do the same, but it slows down every attribute access on the class.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(
            f"Value has no attribute {self.name!r}; write {_VALUE_HINTS[self.name]}"
        )


class _HintHidingType(type):
    """The metaclass that omits the hints from `dir(Value)` and `help(Value)`."""

    def __dir__(cls) -> list[str]:
        return [
            name for name in super().__dir__() if name not in _VALUE_HINTS or hasattr(cls, name)
        ]


class MigrationHints(metaclass=_HintHidingType):
    """The base class of `Value` that holds the hints."""

    __slots__ = ()

    def __dir__(self) -> list[str]:
        return sorted({*dir(type(self)), *getattr(self, "__dict__", ())})


for _name in _VALUE_HINTS:
    setattr(MigrationHints, _name, _Hint(_name))
