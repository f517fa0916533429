"""Assignment to a module attribute that holds a weight, which must not silently drop it."""

import traceback
from typing import Any, TypeVar

import numpy as np

from ..engine import (
    Parameter,
    Value,
    View,
    get_data,
    get_gradient,
    is_grad_enabled,
    is_parameter,
    sort_topologically,
)
from ..utils import warn_caller
from .traversal import (
    SEQUENCE_TYPES,
    ModuleBase,
    forward_code_objects,
    get_children,
    is_numeric,
    walk_tree,
)

T = TypeVar("T")


def assign_in_place(module: ModuleBase, name: str, current: Value, assigned: Any) -> bool:
    """Copy `assigned` into the parameter `current`, unless the assignment replaces the attribute.

    Returns
    -------
    bool
        Whether `current` was set. If not, the caller stores `assigned` in the attribute.

    Raises
    ------
    TypeError
        If `assigned` is a result that would replace a weight, or is `current.detach()`.
    """
    if is_parameter(assigned) or not (isinstance(assigned, Value) or _is_array_like(assigned)):
        return False
    if isinstance(current, Parameter | View):
        if isinstance(assigned, Value):
            is_alias = sum(entry.item is current for entry in walk_tree(module)) > 1
            if is_alias and _is_inside_forward():  # after `self.h = self.initial_state`
                return False
            _reject_detached_copy(name, current, assigned)
    elif not _is_weight_update(name, current, assigned):
        return False
    current.data = np.array(get_data(require_constant(name, assigned)))
    return True


def check_container_assignment(name: str, current: object, assigned: object) -> None:
    """Raise `TypeError` for `m.weights = [w - lr * w.grad for w in m.weights]`."""
    replacements = dict(get_children(assigned))
    for key, item in get_children(current):
        replacement = replacements.get(key)
        if isinstance(item, (dict, *SEQUENCE_TYPES)) and type(item) is type(replacement):
            if item is not replacement and item is not current:
                check_container_assignment(f"{name}[{key!r}]", item, replacement)
        elif is_parameter(item) and isinstance(replacement, Value):
            if is_parameter(replacement) or get_gradient(item) is None or _is_inside_forward():
                continue
            if _find_trainable_leaves(replacement) == {item} or not is_grad_enabled():
                raise _create_result_error(f"{name}[{key!r}]")


def require_constant(name: str, assigned: T) -> T:
    """Return `assigned`, or raise `TypeError` if it is a Value whose gradient would be dropped."""
    if isinstance(assigned, Value) and assigned.requires_grad:
        raise _create_result_error(name)
    return assigned


def _is_weight_update(name: str, current: Value, assigned: Any) -> bool:
    """Distinguish an update of a plain Value weight from the replacement of a hidden state."""
    if _is_inside_forward():
        return False
    has_gradient = get_gradient(current) is not None
    if not isinstance(assigned, Value):
        return has_gradient or np.shape(assigned) in (current.shape, ())
    leaves = _find_trainable_leaves(assigned)
    is_derived = leaves == {current} if assigned.requires_grad else not is_grad_enabled()
    if is_derived and has_gradient and assigned.shape == current.shape:
        return True
    if is_derived or has_gradient:
        warn_caller(
            f"this assignment removes {name} from parameters(). If it is a weight, assign to "
            f"{name}.data; if it is a hidden state, create it with requires_grad=False"
        )
    return False


def _reject_detached_copy(name: str, current: Value, assigned: Value) -> None:
    """Raise if the assignment would change nothing, and so can only be an attempt to freeze."""
    if assigned.requires_grad or not current.requires_grad:
        return
    current_data, assigned_data = get_data(current), get_data(assigned)
    # Under no_grad, equal data may also be an update by a zero gradient.
    may_be_detached = is_grad_enabled() or np.may_share_memory(current_data, assigned_data)
    if may_be_detached and np.array_equal(current_data, assigned_data):
        raise TypeError(
            f"assigning a detached copy does not freeze {name}; to freeze it, set "
            f"{name}.requires_grad = False, or to copy data, assign the Value's .data"
        )


def _create_result_error(name: str) -> TypeError:
    return TypeError(
        f"{name} is a parameter, and cannot be replaced by the result of an op; assign the "
        f"Value's .data, or update it with `{name}.data -= ...`"
    )


def _find_trainable_leaves(value: Value) -> set[Value]:
    return {node for node in sort_topologically([value]) if node.op is None and node.requires_grad}


def _is_array_like(item: object) -> bool:
    if isinstance(item, SEQUENCE_TYPES):
        return bool(item) and all(map(_is_array_like, item))
    return is_numeric(item)


def _is_inside_forward() -> bool:
    """Search the call stack, so that calling a module needs no bookkeeping for this rare case."""
    return any(frame.f_code in forward_code_objects for frame, _ in traceback.walk_stack(None))
