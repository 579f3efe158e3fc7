"""What torchao needs in order to run on the device."""

import torch
from torch import Tensor

from ._patches import Function


def integer_product(_: Function, a: Tensor, b: Tensor) -> Tensor:
    return torch.mm(a.to(torch.int32), b.to(torch.int32))
