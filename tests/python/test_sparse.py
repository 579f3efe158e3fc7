"""Sparse tensors, sparse gradients, and results whose sizes depend on values."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_map_only

import torch_wick
from oracle import assert_generated, assert_same, check, with_gradients
from samples import sample

pytestmark = [pytest.mark.usefixtures("always"), pytest.mark.filterwarnings("ignore:Sparse")]
LAYOUTS = {
    "coo": torch.Tensor.to_sparse,
    "csr": torch.Tensor.to_sparse_csr,
    "csc": torch.Tensor.to_sparse_csc,
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def thin(*shape):
    values = sample(*shape, grad=False)
    values[1] = 0
    return values * (values > 0.5)


def densely(results):
    def describe(x):
        return x.layout, x.is_sparse and x.is_coalesced(), x.detach().cpu().to_dense().contiguous()

    return tree_map_only(torch.Tensor, describe, results)


def check_sparse(function, *args, generated=True):
    def run(device):
        def move(x):
            return x.detach().to(device, copy=True).requires_grad_(x.requires_grad)

        operands = tree_map_only(torch.Tensor, move, args)
        torch_wick.reset_metrics()
        results = function(*operands)
        tree_map_only(
            torch.Tensor, lambda x: pytest.fail("moved") if x.device.type != device else x, results
        )
        return densely((results, operands))

    want = run("cpu")
    assert_same(run("wick"), want)
    if generated:
        assert_generated()


@every_layout
def test_products_and_their_gradients(layout):
    matrix = LAYOUTS[layout](thin(13, 9))
    right, left = sample(9, 21).requires_grad_(), sample(5, 13).requires_grad_()
    check_sparse(with_gradients(torch.mm), matrix, right)
    check_sparse(with_gradients(torch.sparse.mm), matrix, right)
    check_sparse(with_gradients(torch.matmul), left, matrix)
    check_sparse(
        lambda *all: torch.addmm(*all, beta=0.5, alpha=3), sample(13, 21), matrix, sample(9, 21)
    )


def test_the_gradient_of_a_matrix_is_sparse():
    matrix = thin(13, 9).to_sparse().requires_grad_()
    check_sparse(with_gradients(torch.sparse.mm), matrix, sample(9, 4))


def test_repeated_coordinates():
    def program(indices, values, dense):
        x = torch.sparse_coo_tensor(indices, values, (4, 5, 3), check_invariants=False)
        joined = x.coalesce()
        sums = x + x, joined + joined, dense + x, dense.clone().add_(x, alpha=-2)
        return (
            joined.indices(),
            joined.values(),
            sums,
            dense.sparse_mask(joined),
            x * 3,
            -x / 2,
            x.to_dense(),
        )

    indices = torch.tensor([[3, 0, 3, 1, 0], [4, 2, 4, 0, 1]])
    check_sparse(program, indices, sample(5, 3), sample(4, 5, 3))


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_other_operators_are_counted_fallbacks(layout):
    def program(x, dense):
        return (
            x.sin(),
            x.mul_(x),
            x @ x.clone(),
            LAYOUTS[layout](dense),
            x.to_sparse_csc(),
            x.double(),
        )

    check_sparse(program, LAYOUTS[layout](thin(6, 6)), thin(4, 3), generated=False)
    assert torch_wick.metrics()["fallbacks"]["aten::sin"] == 1


@every_layout
def test_an_empty_matrix(layout):
    check_sparse(torch.mm, LAYOUTS[layout](torch.zeros(3, 4)), sample(4, 2))


def test_a_matrix_on_the_host_is_told_where_to_go():
    with pytest.raises(RuntimeError, match=r"'self' needs .to\("):
        torch.eye(3).to_sparse() @ torch.ones(3, 3, device="wick")


OPTIMIZERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, lr=0.1),
    "momentum": lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9),
    "adagrad": lambda weights: torch.optim.Adagrad(weights, lr=0.1),
    "adam": lambda weights: torch.optim.SparseAdam(weights, lr=0.1),
}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_sparse_gradients_touch_only_their_rows(optimizer):
    def train(device):
        tables = copy.deepcopy(original).to(device)
        step = OPTIMIZERS[optimizer](tables.parameters())
        for number, ids in enumerate(batches.to(device)):
            with torch_wick.profile() as profile:
                step.zero_grad()
                (
                    tables[0](ids).sum(1) * tables[1](ids) + tables[0](ids[:, 0])
                ).square().sum().backward()
                assert tables[0].weight.grad.is_sparse
                step.step()
            if number == 0:
                torch_wick.reset_metrics()
        return list(tables.parameters()), sum(kernel.bytes for kernel in profile.kernels)

    torch.manual_seed(0)
    original = nn.ModuleList(
        [
            nn.Embedding(40_000, 8, padding_idx=3, sparse=True),
            nn.EmbeddingBag(40_000, 8, sparse=True),
        ]
    )
    batches = torch.randint(12, (3, 5, 4))
    want, _ = train("cpu")
    got, traffic = train("wick")
    assert_generated()
    assert_same(got, want)
    assert traffic < original[0].weight.nbytes / 4


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("padding", [None, 2])
def test_the_gradients_of_bags(mode, padding):
    def bags(table, weights, ids, starts):
        weighted = weights if mode == "sum" else None
        return F.embedding_bag(
            ids, table, starts, mode=mode, per_sample_weights=weighted, padding_idx=padding
        )

    ids, starts = torch.tensor([4, 2, 4, 0, 2, 2, 6]), torch.tensor([0, 3, 3, 4, 6])
    table, weights = sample(7, 19).requires_grad_(), sample(7).requires_grad_(mode == "sum")
    check(with_gradients(bags), table, weights, ids, starts)


SELECTIONS = {
    "nonzero": lambda x: (x > 0).nonzero(),
    "floats": lambda x: x.relu().nonzero(as_tuple=True),
    "none": lambda x: (x > 99).nonzero(),
    "static": lambda x: ((x > 0).nonzero_static(size=5), (x > 1).nonzero_static(size=99)),
    "mask": lambda x: (x[x > 0], x[:, x[0] > 0], x[x[:, 0, 0] > 0, :, 1]),
    "masked_select": lambda x: x.masked_select(x[0] > 0),
    "unique": lambda x: x.round().abs().unique(return_inverse=True, return_counts=True),
    "consecutive": lambda x: x.long().unique_consecutive(return_inverse=True, return_counts=True),
    "histc": lambda x: (
        x.histc(7, -1, 2),
        x.histc(4),
        x[0, 0, :1].histc(3),
        x.double().round().histc(5, -2, 2),
    ),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_sizes_that_depend_on_values(name):
    check(SELECTIONS[name], sample(4, 5, 3))


def test_a_mask_passes_gradients():
    check(with_gradients(lambda x: x[x > 0]), sample(4, 5).requires_grad_())


@pytest.mark.parametrize("width", [8, 70])
def test_messages_need_no_tensor_of_the_edges(width):
    def program(x, source, target, weight):
        return x.index_add(0, target, x[source] * weight)

    edges = torch.randint(300, (2, 20_000), generator=torch.Generator().manual_seed(0))
    operands = sample(300, width).requires_grad_(), *edges, sample(20_000, 1)
    with torch_wick.profile() as profile:
        check(with_gradients(program), *operands)
    assert sum(kernel.bytes for kernel in profile.kernels) < 20_000 * (4 * width + 140)


def test_attention_over_a_jagged_batch():
    def program(values, offsets):
        heads = torch.nested.nested_tensor_from_jagged(values, offsets).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).values()

    check(with_gradients(program), sample(11, 2, 8), torch.tensor([0, 4, 6, 11]))


@pytest.mark.parametrize("changes", [False, True])
@pytest.mark.parametrize("ends", [[3, 3, 40, 600], [0, 600, 600, 600]])
def test_each_group_of_rows_meets_its_own_matrix(ends, changes):
    def program(rows, weights, ends):
        result = F.grouped_mm(rows, weights.mT, offs=ends).relu()
        return result, weights.neg_() if changes else None

    check(
        program,
        sample(600, 20, grad=False),
        sample(4, 68, 20, grad=False),
        torch.tensor(ends, dtype=torch.int32),
    )


@pytest.mark.parametrize("way", ["grouped_mm", "eager"])
def test_a_mixture_of_experts_stops_compiling(way):
    from transformers import MixtralConfig, MixtralModel

    torch.manual_seed(0)
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
    }
    config = MixtralConfig(
        **sizes, num_hidden_layers=1, num_local_experts=4, vocab_size=99, experts_implementation=way
    )
    model = MixtralModel(config).requires_grad_(False).eval()
    twin = copy.deepcopy(model).to("wick")
    for number, tokens in enumerate(torch.randint(99, (12, 1, 64))):
        if number == 6:
            torch_wick.reset_metrics()
        assert_same(twin(tokens.to("wick"))[0], model(tokens)[0])
    assert_generated()
    assert torch_wick.metrics()["compiles"] == 0


@pytest.mark.parametrize(("ratio", "aligned"), [(2, False), (-1, True), (0, False)])
def test_roi_align(ratio, aligned):
    from torchvision.ops import roi_align

    boxes = torch.tensor(
        [[1, 2.5, 1, 19, 14.2], [0, -7, -6, 9, 5], [1, 15, 10, 40, 33], [0, 3, 3, 3, 3]]
    )
    pool = with_gradients(lambda x, boxes: roi_align(x, boxes, (3, 4), 0.5, ratio, aligned))
    check(pool, sample(2, 19, 9, 11).requires_grad_(), boxes)
