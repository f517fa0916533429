"""Speed and memory benchmarks. Run `python -m benchmarks` from the repository root."""

import compileall
import os
from pathlib import Path

# These variables select an older, slower OpenBLAS kernel. Unset them before NumPy is imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

# Import microgrift from cached bytecode, as the installed peer libraries are imported.
compileall.compile_dir(Path(__file__).parents[1] / "microgrift", quiet=1)
