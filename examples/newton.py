"""Minimize the Rosenbrock function with Newton's method. The minimum is at (1, 1)."""

import numpy as np

import microgrift as mg


def compute_rosenbrock(p):
    return (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2


point = np.array([-1.2, 1.0])
for step in range(1, 8):
    hessian = mg.hessian(compute_rosenbrock)(point)
    gradient = mg.grad(compute_rosenbrock)(point)
    point = point - np.linalg.solve(hessian, gradient)
    print(f"step {step}: ({point[0]:.6f}, {point[1]:.6f}), f = {compute_rosenbrock(point):.3g}")
