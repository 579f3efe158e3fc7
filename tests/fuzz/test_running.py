"""With a fault planted in the device's side of a program, the fuzzer's judge fails."""

import pytest

from running import check

START = ["v0 = data((a, b), torch.bfloat16) + 100", "is_ours = device == 'wick'"]
FAILS = "v1 = v0[risky((3,), a)]"
RUNS = [(1, 3, 4, 5)]

FAULTS = {
    "values of v1": ["v1 = v0 + is_ours"],
    "values of a read": ["seen.append((v0 + is_ours).cpu())"],
    "a read differs": ["seen.append(v0[0, 0].item() + is_ours)"],
    "strides of v1": ["v1 = v0.t().contiguous().t() if is_ours else v0"],
    "offset of v1": ["v1 = torch.cat([v0, v0])[a * is_ours :][:a]"],
    "type of v1": ["v1 = v0.float() if is_ours else v0"],
    "IndexError.* for None": ["v0[a * is_ours]"],
    "None for IndexError": ["v0[a - is_ours]"],
    # After an error that depends on values.
    "None for IndexError.*out of bounds": ["v1 = v0[risky((3,), a) % (a + 1 - is_ours)]"],
    "values of v0": ["v1 = (v0.add_(1) if is_ours else v0)[risky((3,), a)]"],
    "does not raise": ["v1 = (v0 + 0, v0[risky((3,), a)])[0]"],
    "values of v2": [FAILS, "v2 = v0 + is_ours"],
    "values of v3": [FAILS, "v3 = v0 * 0 if is_ours else v1 + 0"],
}


@pytest.mark.parametrize("complaint", FAULTS)
def test_a_planted_fault_is_found(complaint):
    with pytest.raises(AssertionError, match=complaint):
        check("fast", START + FAULTS[complaint], RUNS)


def test_kept_promises_pass():
    check("fast", [*START, FAILS, "v0.add_(1)", "v2 = v0 + 1"], RUNS)


def test_one_bit_is_found_in_exact_numerics():
    with pytest.raises(AssertionError, match="bits differ"):
        check("exact", [*START, "v1 = (v0 - v0) * (-1 if is_ours else 1)"], RUNS)
