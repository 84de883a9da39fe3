"""Installed beside the standard Torch-TensorRT wheel, so that its Python code runs on TensorRT-RTX.

The standard TensorRT library cannot create a builder without a GPU.
"""

import sys

import tensorrt_rtx

globals().update({k: v for k, v in vars(tensorrt_rtx).items() if k not in ("__name__", "__spec__")})
__version__ = "11.4.0"
sys.modules["tensorrt.plugin"] = None
