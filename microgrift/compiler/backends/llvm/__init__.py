"""The native backend, which translates the IR to machine code with LLVM.

In reading order: lowering.py assigns a buffer to each result and selects its kernel, kernels.py
emits a kernel's loops, elementwise.py emits the arithmetic in them, builder.py formats the
instructions, and runtime.py compiles and runs them. Only runtime.py imports llvmlite.
"""
