"""Models of PyTorch Geometric, torchvision, diffusers and Whisper agree with eager."""

import copy

import diffusers
import pytest
import torch
import torch_geometric.nn as geometric
import torchvision
import transformers
from torch_geometric.data import Data
from torch_geometric.utils import to_torch_coo_tensor, to_torch_csr_tensor

import torch_wick
from oracle import assert_generated, assert_same, with_gradients

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def compare(model, run, *operands):
    def on(device):
        twin = copy.deepcopy(model).to(device)
        moved = [each.clone().to(device) for each in operands]
        torch_wick.reset_metrics()
        torch.manual_seed(0)
        if not model.training:
            with torch.no_grad():
                return run(twin, *moved)
        return with_gradients(lambda *_: run(twin, *moved))(*twin.parameters())

    want = on("cpu")
    assert_same(on("wick"), want)
    assert torch_wick.metrics()["kernel_launches"] > 0


def random_graph():
    torch.manual_seed(0)
    return Data(torch.randn(50, 12), torch.randint(50, (2, 300))).coalesce()


@pytest.mark.parametrize("name", ["GCN", "GraphSAGE", "GAT", "GIN"])
def test_edge_lists(name):
    def run(model, graph):
        return geometric.global_mean_pool(
            model(graph.x, graph.edge_index), graph.x[:, 0].gt(0).long()
        )

    compare(getattr(geometric, name)(12, 16, 2), run, random_graph())
    assert_generated()


@pytest.mark.parametrize("convert", [to_torch_coo_tensor, to_torch_csr_tensor])
@pytest.mark.parametrize("name", ["GCN", "GraphSAGE"])
def test_sparse_adjacency(name, convert):
    graph = random_graph()
    compare(
        getattr(geometric, name)(12, 16, 2),
        torch.nn.Module.__call__,
        graph.x,
        convert(graph.edge_index),
    )


def test_a_detector():
    from torchvision.models.detection.anchor_utils import AnchorGenerator

    torch.manual_seed(0)
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 8, 8), torch.nn.Tanh())
    backbone.out_channels = 16
    detector = torchvision.models.detection.MaskRCNN(
        backbone,
        num_classes=3,
        min_size=64,
        max_size=64,
        rpn_anchor_generator=AnchorGenerator(((16, 32),), ((1.0,),)),
        rpn_post_nms_top_n_test=8,
    )
    compare(detector.eval(), lambda model, image: model([image]), torch.rand(3, 64, 64))
    counts = torch_wick.metrics()
    assert not [name for name in (*counts["fallbacks"], *counts["library_calls"]) if "roi" in name]


def test_a_step_of_diffusion():
    torch.manual_seed(0)
    blocks = {
        "down_block_types": ("DownBlock2D", "AttnDownBlock2D"),
        "up_block_types": ("AttnUpBlock2D", "UpBlock2D"),
    }
    unet = diffusers.UNet2DModel(16, block_out_channels=(32, 32), layers_per_block=1, **blocks)
    compare(unet.eval(), lambda model, x: model(x, 10).sample, torch.randn(1, 3, 16, 16))
    assert_generated()


def test_whisper_transcribes():
    torch.manual_seed(0)
    sizes = {"d_model": 48, "encoder_layers": 1, "decoder_layers": 1, "max_source_positions": 50}
    whisper = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**sizes))
    compare(
        whisper.eval(),
        lambda model, x: model.generate(x, max_new_tokens=6),
        torch.randn(1, 80, 100),
    )
