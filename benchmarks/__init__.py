"""Speed, memory and accuracy beside the peers.

`python -m benchmarks [NAME...]` runs all or some, and `python -m benchmarks.NAME [PART...]` one.
"""

import os

# Before NumPy loads, and for every peer: only `--jobs` adds cores.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
