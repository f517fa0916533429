"""`compile`: a function and its backward pass as straight-line NumPy or machine code.

trace.py records the ops, ir.py optimizes them, backends/ generates code, dependencies.py and
guards.py decide when a trace is still valid, and program.py runs it.
"""

from .program import Backend, Program, compile
from .update import UPDATE_TRACERS

__all__ = ["UPDATE_TRACERS", "Backend", "Program", "compile"]
