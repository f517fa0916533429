"""Function transforms: derivatives of functions, and their verification by finite differences."""

from .derivatives import grad, hessian, jacobian, value_and_grad
from .gradcheck import gradcheck
from .products import jvp, vjp
from .tangents import Tangent, compute_tangent_terms, create_seed_tangent, propagate_tangents

__all__ = [
    "Tangent",
    "compute_tangent_terms",
    "create_seed_tangent",
    "grad",
    "gradcheck",
    "hessian",
    "jacobian",
    "jvp",
    "propagate_tangents",
    "value_and_grad",
    "vjp",
]
