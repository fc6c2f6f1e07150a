"""`sbr train` with bfloat16 products on any CPU, to compare its accuracy with float32's.

Without the hardware, torch's bfloat16 product is ten times slower than float32. The hardware
multiplies bfloat16 operands exactly, adds in float32 and rounds the result once, so widening the
operands around a float32 product gives the same arithmetic at a bearable speed. All other steps
of the loss run in bfloat16 as they are.
"""

import sys

import torch

from lightning_sbr.cli import main
from lightning_sbr.nn.softmax import fastest_dtype

native_mm = torch.mm


def widened_mm(left, right, *, out=None):
    if left.dtype != torch.bfloat16:
        return native_mm(left, right, out=out)
    product = native_mm(left.float(), right.float())
    return product.bfloat16() if out is None else out.copy_(product)


if __name__ == "__main__":
    if fastest_dtype(torch.device("cpu")) != torch.bfloat16:
        torch.mm = widened_mm
    main(["train", "--loss.precision", "bfloat16", *sys.argv[1:]])
