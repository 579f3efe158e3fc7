"""Writes a pretrained ResNet-18 as classifier.wick, and its labels as classifier.txt.

examples/c/classify.c runs them.
"""

from pathlib import Path

import timm
import torch
from timm.data.imagenet_info import ImageNetInfo
from torch import Tensor, nn

import torch_wick

SIDE = 224
TOP_LABELS = 3


class Classifier(nn.Module):
    """From pixels to the likeliest labels, so that the C program needs no arithmetic."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.mean = 255 * torch.tensor(timm.data.constants.IMAGENET_DEFAULT_MEAN)
        self.spread = 255 * torch.tensor(timm.data.constants.IMAGENET_DEFAULT_STD)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        image = ((pixels - self.mean) / self.spread).permute(2, 0, 1)
        probabilities, labels = self.network(image[None])[0].softmax(0).topk(TOP_LABELS)
        return probabilities, labels


def main() -> None:
    model = Classifier(timm.create_model("resnet18.a1_in1k", pretrained=True)).eval()
    pixels = torch.randint(256, (SIDE, SIDE, 3), dtype=torch.uint8)
    torch_wick.export(model, (pixels,), "classifier.wick")
    Path("classifier.txt").write_text("\n".join(ImageNetInfo().label_descriptions()) + "\n")


if __name__ == "__main__":
    main()
