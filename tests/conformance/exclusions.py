"""What the conformance suite leaves out, and why.

Each entry maps a case, with or without its dtype, to the parts that are left out: kinds of call,
a numerics, or one kind or sample in one numerics.
"""

OPERATORS = {
    # Eager tells `self` from `out` by C++ address, and so refuses a `self` that has to grow.
    "addr": ("in place",),
    # Eager ignores the strides of `out`, and so disagrees with its own functional form.
    "narrow_copy": ("strided out",),
    "nn.functional.avg_pool3d": ("strided out",),
    "nn.functional.gelu": ("strided out",),
    # These gradients cancel to nothing, and leave rounding that large inputs or a small epsilon
    # magnify. Other dtypes have float64 to tell that eager is no nearer the truth.
    "native_layer_norm-float64": ("sample 10, fast",),
    "nn.functional.scaled_dot_product_attention-float64": ("sample 1, fast",),
    # With a batch of two the gradient is nothing but the rounding of the saved statistics. Eager's
    # loop for strided inputs often rounds that to zero, which leaves no error to compare with.
    **{
        f"{name}-float16": ("strided, fast",)
        for name in (
            "_batch_norm_with_update",
            "_native_batch_norm_legit",
            "native_batch_norm",
            "nn.functional.batch_norm",
        )
    },
    # Eager's channels-last kernel counts positions in the tensor's own type, and refuses too many.
    "nn.functional.max_pool3d-int8": ("channels-last, fast",),
    "nn.functional.max_pool3d-uint8": ("channels-last, fast",),
    # Eager's gradient assumes a last stride of 1. Its public caller never passes another.
    "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu": ("channels-last",),
}


def excluded(table, name, dtype):
    return table.get(name, ()) + table.get(f"{name}-{str(dtype).removeprefix('torch.')}", ())
