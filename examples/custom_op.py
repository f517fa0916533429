"""Define a custom op, and use gradcheck to find the error in its VJP rule."""

import numpy as np

import microgrift as mg

# A vector-Jacobian product (VJP) rule takes the upstream gradient, the output and the operand.
incorrect_arctan = mg.Op("arctan", np.arctan, lambda g, out, x: g / (1 - x**2))
arctan = mg.Op("arctan", np.arctan, lambda g, out, x: g / (1 + x**2))

try:
    mg.gradcheck(lambda x: incorrect_arctan(2 * x).exp(), 0.25)
except AssertionError as error:
    print("incorrect rule:", error)
print("correct rule:  ", mg.gradcheck(lambda x: arctan(2 * x).exp(), 0.25))

# The same rule gives higher-order derivatives, and the formula in an explanation.
print("second derivative at 1:", mg.grad(mg.grad(arctan))(1.0))
x = mg.Value(1.0)
y = arctan(x)
print(mg.explain(y).steps[0])
