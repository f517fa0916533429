"""Code generators for the IR.

`numpy_source` emits readable Python, `numpy_optimized` fast Python, and `llvm` machine code.
"""
