"""Runs two real jobs on the wick device, each beside eager PyTorch."""

import sys

import torch

import classify
import digits
import torch_wick
from report import print_row


def print_metrics() -> None:
    metrics = torch_wick.metrics()
    programs = metrics["compiles"]
    print_row(
        "compiled",
        f"{programs} program{'s' * (programs != 1)}, {metrics['kernels_compiled']} new kernels,"
        f" in {metrics['compile_seconds']:.2f} s",
    )
    print_row(
        "kernels run",
        f"{metrics['kernel_launches']} generated,"
        f" {sum(metrics['library_calls'].values())} library calls,"
        f" {sum(metrics['fallbacks'].values())} fallbacks",
    )


def main() -> int:
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    failures = []

    print(f"\n1. Classify scikit-image's photograph of a cat with {classify.REPOSITORY}")
    torch_wick.reset_metrics()
    try:
        classification = classify.classify_photograph()
    except classify.HubUnreachableError as error:
        print_row("skipped", str(error))
    else:
        classification.show()
        print_metrics()
        if not classification.passed:
            failures.append(f"the logits must be within {classify.TOLERANCE:g} of eager's")

    print("\n2. Train a convolutional network on scikit-learn's digits", flush=True)
    torch_wick.reset_metrics()
    training = digits.train_digits()
    training.show()
    print_metrics()
    if not training.passed:
        failures.append(
            f"training must reach over {digits.REQUIRED_ACCURACY:.0%},"
            f" with its first gradients within {digits.TOLERANCE:g} of eager's"
        )

    for failure in failures:
        print(f"failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
