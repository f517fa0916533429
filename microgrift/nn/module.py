"""`Module`, the base class of models: it finds its parameters among its attributes."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, Protocol, Self, TypeVar

import numpy as np

from ..engine import (
    Parameter,
    Value,
    View,
    deduplicate_views,
    get_thread_state,
    inference_mode,
    is_parameter,
    list_scalar_views,
    mark_model_output,
    reset_gradients,
    thread_states,
)
from ..utils import (
    Array,
    ColumnNames,
    Data,
    Picklable,
    is_package_class,
    read_cells,
    require_same_columns,
)
from .assignment import assign_in_place, check_container_assignment
from .prediction import FittedAttributes, classify, predict
from .serialization import StateDict, collect_named_tensors, get_state_dict, load_state
from .traversal import (
    SEQUENCE_TYPES,
    ModuleBase,
    list_modules,
    list_values_and_modules,
    require_leaf_parameters,
)

Arguments = ParamSpec("Arguments")
Output_co = TypeVar("Output_co", covariant=True)


class SupportsForward(Protocol[Arguments, Output_co]):
    """Lets a type checker give `model(x)` the signature of the subclass's own `forward`."""

    fitted_columns: ColumnNames

    def forward(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Output_co: ...


class Module(ModuleBase, FittedAttributes, Picklable):
    """A function with parameters. A subclass stores them in attributes, and defines `forward`.

    Attributes
    ----------
    training
        Whether the module is in training mode, as opposed to eval mode.

    Examples
    --------
    >>> class Scale(Module):
    ...     def __init__(self):
    ...         self.factor = Parameter(2.0)
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale().predict([1, 2])
    array([2., 4.])
    """

    training = True
    _fitted_attribute_names = tuple(FittedAttributes.__annotations__)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. A subclass defines this, and calling the module runs it.

        Parameters
        ----------
        *args, **kwargs
            The inputs, as the subclass declares them.

        Returns
        -------
        Value
            The output. A subclass may return any type.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(
        self: SupportsForward[Arguments, Output_co],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Output_co:
        """Run `forward`.

        Parameters
        ----------
        *args, **kwargs
            The arguments of `forward`.

        Returns
        -------
        object
            The result of `forward`.

        Raises
        ------
        ValueError
            If the first argument is a table whose columns differ from those that `fit` was given.
        """
        if self.fitted_columns and args:
            require_same_columns(self.fitted_columns, args[0])
        if thread_states and get_thread_state().inplace_enabled:
            with inference_mode():  # in `forward`, `h = bias; h += x` must not update the bias
                output = self.forward(*args, **kwargs)
        else:
            output = self.forward(*args, **kwargs)
        if type(output) is Value:
            mark_model_output(output)  # type: ignore[arg-type, unused-ignore]
        return output

    # Parameters and gradients

    def parameters(self) -> list[Value]:
        """List the parameters of this module and its submodules.

        Returns
        -------
        list of Value
            Each parameter once, including the frozen ones.
        """
        parameters: dict[Value, None] = {}  # an ordered set
        custom_parameters = []
        for member in list_values_and_modules(self, set()):
            if isinstance(member, Value):
                if is_parameter(member):
                    parameters[member] = None
            else:
                custom_parameters += member._list_custom_parameters()
        for parameter in custom_parameters:
            parameters[parameter] = None
        return deduplicate_views(parameters)

    def named_parameters(self) -> list[tuple[str, Value]]:
        """List the parameters of this module and its submodules, with their names.

        Returns
        -------
        list of (str, Value)
            Each parameter once, with its name in `state_dict`, such as `"layers.0.weight"`.
        """
        parameters, _ = collect_named_tensors(self)
        return list(parameters.items())

    def _list_custom_parameters(self) -> list[Value]:
        return [] if type(self).parameters is Module.parameters else list(self.parameters())

    def scalar_parameters(self) -> list[Value]:
        """List every element of every parameter, as micrograd's `parameters` does.

        Returns
        -------
        list of Value
            Scalar views, which share `.data` and `.grad` with their parameter.
        """
        return [view for parameter in self.parameters() for view in list_scalar_views(parameter)]

    def zero_grad(self) -> None:
        """Reset the gradients of the parameters, which `backward` would otherwise accumulate."""
        reset_gradients(self.parameters())

    # Modes and inference

    def train(self, mode: bool = True) -> Self:
        """Set `.training` on this module and its submodules. Layers such as dropout read it.

        Parameters
        ----------
        mode
            True for training mode, and False for eval mode.

        Returns
        -------
        Module
            This module.
        """
        for module in list_modules(self):
            vars(module)["training"] = mode
        return self

    def eval(self) -> Self:
        """Switch to eval mode, as `train(False)` does.

        Returns
        -------
        Module
            This module.
        """
        return Module.train(self, False)

    def predict(self, X: object) -> Any:
        """Compute the output in eval mode, without recording a graph.

        Parameters
        ----------
        X
            A sample or a batch: a list, an array, or a pandas, polars or pyarrow table.

        Returns
        -------
        ndarray or NumPy scalar
            The output of the model.

        Raises
        ------
        TypeError
            If `X` requires a gradient, or a built-in model receives a non-numeric cell.
        ValueError
            If the columns of `X` differ from those that `fit` was given.
        """
        return predict(self, X)

    def classify(self, X: object, threshold: float | None = None) -> Any:
        """Predict the class with the largest output, or compare a single output with a threshold.

        Parameters
        ----------
        X
            A sample or a batch, as for `predict`.
        threshold
            The output above which the second class is predicted. The default is the threshold
            that `fit` chose, or else 0.5 after a sigmoid or a step, or else 0.

        Returns
        -------
        ndarray or label
            The label in `classes` for each sample, or the class index if there are no labels.

        Raises
        ------
        ValueError
            If an output is nan, or if the model is a regressor and `threshold` is None.
        """
        return classify(self, X, threshold)

    def _read_table(self, table: object) -> Data:
        """Convert a dataframe for `predict`. A custom `forward` may accept non-numeric cells."""
        return read_cells(table)

    def _has_class_axis(self, X: Any, scores: Array) -> bool:
        """Return whether the last axis of `scores` indexes classes, as opposed to samples."""
        are_both_1d = scores.ndim == 1 and np.ndim(X) == 1
        if are_both_1d and len(scores) == len(X) and self.classes is None:
            raise ValueError(
                "classify cannot determine whether the 1-D X is one sample or a batch; pass [x] "
                "for a sample, or threshold= for a model with one output"
            )
        return scores.ndim > 1 or are_both_1d

    # Serialization

    def state_dict(self) -> StateDict:
        """Copy the parameters and state.

        Returns
        -------
        dict
            One array per name. As in PyTorch, the dict also carries metadata: the types and keys
            of containers, random generator states, and fitted attributes such as `classes`.
        """
        return get_state_dict(self)

    def load_state_dict(self, state: Mapping[str, object]) -> None:
        """Set every parameter, and any state, from `state`.

        Parameters
        ----------
        state
            The result of `state_dict`, or any mapping from its names to arrays.

        Raises
        ------
        ValueError
            If the names or shapes do not match. The module is then unchanged.
        """
        load_state(self, state)

    # Validation: a parameter must not be replaced by a Value that no optimizer updates.

    def __setattr__(self, name: str, value: object) -> None:
        if name == "requires_grad" and is_package_class(type(self)):
            raise AttributeError(
                "a module has no requires_grad; to freeze it, set that of each of its parameters()"
            )
        current = vars(self).get(name)
        if isinstance(value, Parameter | View) and is_parameter(value):
            value.label = value.label or name
        elif current is not None and current is not value:
            if is_parameter(current):
                if assign_in_place(self, name, current, value):
                    return
            elif isinstance(current, (dict, *SEQUENCE_TYPES)) and type(value) is type(current):
                check_container_assignment(name, current, value)
        super().__setattr__(name, value)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not is_package_class(cls):
            for name in vars(cls).keys() & {"__init__", "__post_init__"}:
                setattr(cls, name, _add_parameter_validation(vars(cls)[name]))


def _add_parameter_validation(initializer: Callable[..., None]) -> Callable[..., None]:
    """Wrap a subclass's initializer, so that it verifies that its parameters are leaves."""

    @functools.wraps(initializer)
    def initialize_and_validate(self: Module, *args: object, **kwargs: object) -> None:
        initializer(self, *args, **kwargs)
        require_leaf_parameters(self)

    return initialize_and_validate
