"""Architectures, batches and sizes that are not in the suite.

Race them with `compare.py --suite architectures`.
"""

import functools

from workloads import Workload, bert, vision

# Each has its batch and the side of its images.
INFERENCE = (
    ("efficientnet_b0", 8, 224),
    ("mobilenetv2_100", 16, 160),
    ("ghostnet_100", 1, 224),
    ("regnety_004", 1, 224),
    ("densenet121", 1, 224),
    ("resnet34", 3, 201),
    ("resnext50_32x4d", 1, 224),
    ("vgg11", 1, 224),
    ("xception41", 1, 299),
    ("swin_tiny_patch4_window7_224", 1, 224),
    ("mobilevit_xxs", 2, 256),
    ("levit_128s", 4, 224),
    ("mixer_s32_224", 4, 224),
)
TRAINING = (("efficientnet_b0", 8, 96), ("resnet26", 6, 120), ("convnext_atto", 8, 128))

WORKLOADS: dict[str, Workload] = {
    **{each[0]: Workload(functools.partial(vision, *each)) for each in INFERENCE},
    **{
        f"train-{each[0]}": Workload(functools.partial(vision, *each), True, 3e-2)
        for each in TRAINING
    },
    "bert-odd": Workload(lambda: bert(3, 77, 4)),
    "train-bert": Workload(lambda: bert(4, 100, 2), train=True),
}
