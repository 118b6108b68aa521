"""The experiments of the two papers that fedworth builds on. See docs/performance.md."""

import os

# Set before NumPy and PyTorch load. Times are CPU times, which idle threads would inflate.
for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")
