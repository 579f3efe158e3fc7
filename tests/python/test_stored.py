"""Files that earlier releases wrote still open, and give their answers."""

import hashlib

import pytest
import torch

import torch_wick
import version_1
from exporting import ISA, assert_agrees


def test_the_file_of_version_1_is_the_one_that_was_written():
    digest = hashlib.sha256(version_1.PATH.read_bytes()).hexdigest()
    assert digest == "83ca6fa731eb22354e0ba0637eb45add4fb649a674bfe3c6eb08b195c18f66ff"


@pytest.mark.parametrize("isa", sorted({ISA, "sse2"}))
def test_version_1(isa):
    loaded, model = torch_wick.load(version_1.PATH, isa=isa), version_1.Model()
    assert "version 1 of the format" in repr(loaded)
    for tokens in ([3], [3, 1, 4], [3, 9, 0, -2, 6, 5], [3, 3]):
        assert_agrees(loaded, model, torch.tensor(tokens))
        with pytest.raises(IndexError):
            loaded(torch.tensor([3, 10]))
