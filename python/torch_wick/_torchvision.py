"""torchvision's image codecs take a tensor of any device, and read its bytes as the host's."""

from types import ModuleType

from ._import_hooks import when_imported
from ._library import native

_CODECS = (
    "decode_gif",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "decode_webp",
    "encode_jpeg",
    "encode_png",
    "write_file",
)


def _adapt(_: ModuleType) -> None:
    native.run_on_aliases("image", _CODECS)


def install() -> None:
    when_imported("torchvision.io.image", _adapt)
