"""Lets Ray's workers take logical GPUs on a machine without any, once the file at LOGICAL_GPUS_ALLOWED exists.

Ray still places them and sets CUDA_VISIBLE_DEVICES. Only the product's check that torch can use a card is passed.
"""

import os
import sys
from pathlib import Path

if any(word.endswith("default_worker.py") for word in sys.orig_argv):
    import ray

    assigned = ray.get_gpu_ids
    ray.get_gpu_ids = lambda: [] if Path(os.environ["LOGICAL_GPUS_ALLOWED"]).exists() else assigned()
