"""The type of `Neuron.w`, which presents a weight vector as micrograd's list of scalars."""

from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np

from ..engine import Operand, Value, list_scalar_views
from ..utils import Picklable
from .assignment import require_constant


class WeightList(Picklable, Sequence[Value]):
    """Scalar views of a weight vector. Assigning a number to an item sets that weight's data.

    Parameters
    ----------
    base
        The weight vector.
    """

    def __init__(self, base: Value) -> None:
        self.base, self._views = base, list_scalar_views(base)

    def __len__(self) -> int:
        return len(self._views)

    def __iter__(self) -> Iterator[Value]:
        return iter(self._views)

    @overload
    def __getitem__(self, index: int) -> Value: ...
    @overload
    def __getitem__(self, index: slice) -> list[Value]: ...
    def __getitem__(self, index: int | slice) -> Value | list[Value]:
        return self._views[index]

    def __setitem__(self, index: int | slice, data: Operand) -> None:
        if isinstance(index, int | np.integer) and data is self._views[index]:
            return  # under no_grad, `neuron.w[0] += 1` has already updated it
        self.base.data[index] = require_constant("w", data)

    def __add__(self, other: list[Value]) -> list[Value]:
        return self._views + other

    def __repr__(self) -> str:
        return repr(self._views)
