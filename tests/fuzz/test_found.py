"""The faults that the fuzzer has found, as it shrank them."""

from running import check


def test_strides_of_axes_of_size_one_decide_a_later_layout():
    check(
        "fast",
        [
            "v1 = data((2, a, b, c), torch.uint8)",
            "v3 = v1 @ data((v1.size(-1), a), v1.dtype)",
            "v4 = torch.maximum(v3, v3)",
            "v5 = v4.transpose(2, 0)",
            "v7 = v5 + s",
            "v8 = v7.diagonal(0, 2, 1)",
            "v9 = torch.add(v8, v4, alpha=2)",
        ],
        [(484, 1, 16, 1)],
    )


def test_a_double_is_rounded_once_to_a_half():
    lines = ["v0 = data((b, c), torch.float16)", "v1 = data((b, c), torch.float64)", "v0.add_(v1)"]
    check("exact", lines, [(868, 7, 64, 4)])


def test_a_tensor_that_the_host_fills_after_a_failed_call_keeps_its_writes():
    lines = [
        "v0 = data((a, b), torch.float32)",
        "v1 = v0[risky((3,), a)]",
        "v2 = data((a, b), torch.float32)",
        "v3 = torch.randint(9, (a, b), device=device)",
        "v2.add_(1)",
        "v3.add_(1)",
        "v0.add_(1)",
    ]
    check("fast", lines, [(1, 3, 4, 5)])
