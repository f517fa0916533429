"""The definition of an op: a name, a forward function, and one VJP rule per operand.

VJP stands for vector-Jacobian product. Given the gradient of the loss with respect to an op's
output, a VJP rule returns the gradient with respect to one operand. For scalars, that is the chain
rule: the upstream gradient times the local derivative.
"""

from __future__ import annotations

from collections.abc import Callable, MutableMapping, MutableSequence, MutableSet
from copy import deepcopy
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, Union, overload

from ..utils import Data

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .value import Value

Operand: TypeAlias = Union["Value", "ArrayLike"]  # an op's argument: a Value, or array-like data
Tensor: TypeAlias = Union["Value", Data]  # a rule's argument or result: a Value, array or number
Options: TypeAlias = dict[str, Any]  # an op's keyword arguments, such as an axis
Key: TypeAlias = tuple[Any, ...]  # a normalized index: integers, slices, None, ... and arrays
Rule: TypeAlias = Callable[..., Any]  # rule(g, out, *operands, **options)


class Op:
    """A differentiable operation.

    Parameters
    ----------
    name
        The name that `draw`, `explain` and error messages show.
    forward
        Computes the output from the operands, which are numbers or arrays.
    *rules
        One VJP rule per operand, or None for an operand that is not differentiable. A rule is
        called as `rule(g, out, *operands, **options)`, where `g` is the upstream gradient, `out`
        is the output, and the options are the keywords of the call, such as an axis. It returns
        the gradient for its operand, and need not undo broadcasting.
    scalar
        A faster equivalent of `forward` for Python floats, such as `math.exp` for `np.exp`.
    variadic
        Whether the op takes any number of operands. It then has one rule, which returns a list.
    elementwise
        Whether the operands broadcast against each other, as they do for `+`.
    rearranges
        Whether the op only selects, moves, repeats or pads elements, as `reshape` and `sort` do.
        The checks on a model's predictions then apply to the output too.
    symbol
        The Python operator that computes `forward`, such as `"*"`. `compile` and `explain` use
        `symbol`, `numpy_name` and `decomposable` to write the op as code or as a formula.
    numpy_name
        The NumPy function that computes `forward`, such as `"tanh"` or `"linalg.inv"`.
    decomposable
        Whether `forward` also runs on Values, so that it can be expanded into simpler ops.

    Raises
    ------
    TypeError
        If `name` is not a string, or if `forward` or a rule is not callable.

    Examples
    --------
    >>> from microgrift import Value
    >>> cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> x = Value(2.0)
    >>> cube(x).backward()
    >>> x.grad
    12.0
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        *rules: Rule | None,
        scalar: Callable[..., float] | None = None,
        variadic: bool = False,
        elementwise: bool = True,
        rearranges: bool = False,
        symbol: str | None = None,
        numpy_name: str | None = None,
        decomposable: bool = False,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be a string, got {name!r}")
        for function in (forward, *(rule for rule in rules if rule is not None)):
            if not callable(function):
                raise TypeError(f"forward and each rule must be callable, got {function!r}")
        self.name = name
        self.forward = forward
        self.rules = rules
        self.scalar = scalar or forward
        self.variadic = variadic
        self.elementwise = elementwise and not variadic
        self.rearranges = rearranges
        self.symbol = symbol
        self.numpy_name = numpy_name
        self.decomposable = decomposable
        # `compile` cannot inline an opaque op, and must assume that it is nondeterministic.
        self.is_opaque = not (symbol or numpy_name or decomposable)
        self.is_binary_operator = symbol is not None and len(rules) == 2

    @overload
    def __call__(self, first: Value, /, *operands: Operand, **options: object) -> Value: ...
    @overload
    def __call__(self, *operands: Operand, **options: object) -> Tensor: ...
    def __call__(self, *operands: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Compute the op, and record it in the graph if an operand is a Value.

        Rules are written with operators and ops, so they run on Values as well as on arrays. A
        backward pass can therefore be recorded and differentiated again, as in `grad(grad(f))`.

        Parameters
        ----------
        *operands
            Values, numbers or arrays.
        **options
            Settings such as an axis, which are passed to `forward` and to every rule.

        Returns
        -------
        Value, number or array
            A Value if any operand is one, and otherwise the result of `forward`.
        """
        for operand in operands:
            if isinstance(operand, Node):
                return operand._apply_op(self, operands, options and _copy_options(options))
        return self.forward(*operands, **options)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __str__(self) -> str:
        return self.name


class Node:
    """The base class of `Value`. It lets this module recognize one without a circular import."""

    __slots__ = ()
    _apply_op: ClassVar[Callable[..., Value]]  # the function `apply_op` in value.py


_IMMUTABLE_TYPES = {type(None), int, bool, float, str, slice}
_MUTABLE_COLLECTIONS = (MutableMapping, MutableSequence, MutableSet)


def _copy_options(option: Any) -> Any:
    """Copy the arrays and collections in an op's options, which the backward pass reads later."""
    if type(option) in _IMMUTABLE_TYPES:
        return option
    if type(option) is dict:
        return {name: _copy_options(item) for name, item in option.items()}
    if type(option) in (tuple, list):
        return type(option)(map(_copy_options, option))
    if isinstance(option, Node):
        raise TypeError("an op got a Value as a keyword argument; pass it as an operand")
    is_array = hasattr(option, "__array__") and not isinstance(option, type)
    return deepcopy(option) if is_array or isinstance(option, _MUTABLE_COLLECTIONS) else option
