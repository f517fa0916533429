"""Reverse-mode automatic differentiation.

The core is op.py, ops.py, value.py and backward.py, in reading order. Other packages import only
the names that this module exports.
"""

from . import (
    array_ops,
    indexing,
    kernels,
    ops,
    scalar_fast_path,  # noqa: F401
)

from . import inplace  # noqa: F401  # isort: skip (it wraps the fast operators)
from .anomaly import (
    NON_FINITE_HINTS,
    BackwardEdge,
    create_nan_error,
    create_seed_gradient,
    describe_non_finite_gradient,
    describe_non_finite_value,
    find_anomalies,
    find_non_finite_edges,
    format_non_finite,
    require_finite,
)
from .array_ops import ArrayOp, ArrayTensor, RearrangementOp, transpose_matrices
from .backward import accumulate_gradients, backpropagate, get_backward_count
from .dispatch import mark_model_output, run_forward, to_dense
from .grad_mode import (
    enable_grad,
    get_thread_state,
    inference_mode,
    is_grad_enabled,
    no_grad,
    thread_states,
)
from .graph import (
    compute_contributions,
    compute_gradients,
    create_alias,
    find_dependents,
    find_origin_call,
    find_variable_names,
    get_data,
    get_op_call,
    is_created_before,
    is_derived_leaf,
    list_differentiable_inputs,
    sort_topologically,
)
from .indexing import ARRAY_OPERAND, format_key, is_row_gather
from .keywords import require_default_keywords
from .leaves import list_leaves, substitute_float64_data
from .migration_hints import create_attribute_error
from .op import Key, Op, Operand, Options, Tensor
from .ops import define_ufunc, unbroadcast
from .parameter import (
    Parameter,
    View,
    apply_updates,
    collect_gradients,
    create_view,
    deduplicate_views,
    get_base_and_index,
    is_parameter,
    list_scalar_views,
    replace_data,
    reset_gradients,
)
from .protocols import NUMPY_OVERRIDES
from .storage import get_gradient
from .tracing import (
    OpCall,
    Tracer,
    ValidationOp,
    decompose_op,
    trace_data_access,
    trace_ops,
    trace_side_effect,
)
from .value import Value, apply_op

__all__ = [
    "ARRAY_OPERAND",
    "ArrayOp",
    "ArrayTensor",
    "BackwardEdge",
    "Key",
    "NON_FINITE_HINTS",
    "NUMPY_OVERRIDES",
    "Op",
    "OpCall",
    "Operand",
    "Options",
    "Parameter",
    "RearrangementOp",
    "Tensor",
    "Tracer",
    "ValidationOp",
    "Value",
    "View",
    "accumulate_gradients",
    "apply_op",
    "apply_updates",
    "array_ops",
    "backpropagate",
    "compute_contributions",
    "compute_gradients",
    "create_alias",
    "create_attribute_error",
    "create_nan_error",
    "create_seed_gradient",
    "create_view",
    "decompose_op",
    "deduplicate_views",
    "define_ufunc",
    "describe_non_finite_gradient",
    "describe_non_finite_value",
    "enable_grad",
    "find_anomalies",
    "find_dependents",
    "find_non_finite_edges",
    "find_origin_call",
    "find_variable_names",
    "format_key",
    "format_non_finite",
    "get_backward_count",
    "get_base_and_index",
    "get_data",
    "get_gradient",
    "get_op_call",
    "get_thread_state",
    "collect_gradients",
    "indexing",
    "inference_mode",
    "is_created_before",
    "is_derived_leaf",
    "is_grad_enabled",
    "is_parameter",
    "is_row_gather",
    "kernels",
    "list_differentiable_inputs",
    "list_leaves",
    "list_scalar_views",
    "mark_model_output",
    "no_grad",
    "ops",
    "replace_data",
    "require_default_keywords",
    "require_finite",
    "reset_gradients",
    "run_forward",
    "sort_topologically",
    "substitute_float64_data",
    "thread_states",
    "to_dense",
    "trace_data_access",
    "trace_ops",
    "trace_side_effect",
    "transpose_matrices",
    "unbroadcast",
]
