"""Every name in PyTorch or another package that importing wick replaces, and why.

A wrapper leaves other devices alone. Its reason says what would happen on the device without it,
and is shown in a warning if a release of the package has lost the name.
"""

import torch.distributed

from . import (
    _checkpoints,
    _distributed,
    _hugging_face,
    _jagged,
    _lightning,
    _losses,
    _optimizers,
    _profiler,
    _raw_access,
    _safetensors,
    _torchao,
)
from ._patches import Wrapper, device_method, function, getter, on_device

_RAW_ACCESS = (
    Wrapper(
        "torch",
        "Tensor.numpy",
        device_method(_raw_access.numpy),
        "NumPy is refused the tensor's bytes.",
    ),
    Wrapper(
        "torch",
        "Tensor.__dlpack__",
        device_method(_raw_access.export),
        "Consumers of DLPack, such as NumPy, refuse the tensor.",
    ),
    Wrapper(
        "torch",
        "Tensor.__dlpack_device__",
        device_method(_raw_access.dlpack_device),
        "Asking DLPack where the tensor lives raises.",
    ),
    Wrapper(
        "torch.utils.dlpack",
        "to_dlpack",
        function(on_device(_raw_access.export)),
        "A capsule names a device that only PyTorch knows.",
        is_copied=True,
    ),
    Wrapper(
        "torch",
        "Tensor.const_data_ptr",
        device_method(_raw_access.const_data_ptr),
        "The pointer is a sentinel that cannot be read.",
    ),
    Wrapper(
        "torch",
        "UntypedStorage.share_memory_",
        device_method(_raw_access.refuse_sharing),
        "Asking for shared memory does nothing, and raises no error.",
    ),
    Wrapper(
        "torch",
        "UntypedStorage.is_shared",
        device_method(_raw_access.is_shared),
        "A storage claims to be in shared memory.",
    ),
)

_TRAINING = (
    Wrapper(
        "torch.nn",
        "Module.load_state_dict",
        function(_checkpoints.load_at_once),
        "The first step after loading is compiled with the copies, and rounds otherwise.",
    ),
    Wrapper(
        "torch.optim.optimizer",
        "_default_to_fused_or_foreach",
        function(_optimizers.default_form),
        "In exact numerics, optimizers do not round as on the CPU.",
        is_copied=True,
    ),
    Wrapper(
        "torch.optim.adam",
        "adam",
        function(_optimizers.step_adam),
        "A step of Adam is recorded as many operators, and betas that are tensors fail.",
        is_copied=True,
    ),
    *(
        Wrapper(
            f"torch.optim.{name}",
            name,
            function(_optimizers.step),
            "A setting that is a tensor fails in the form that a device defaults to.",
            is_copied=True,
        )
        for name in ("adadelta", "adagrad", "adamax", "nadam", "radam", "rmsprop", "sgd")
    ),
    Wrapper(
        "torch.nn.modules.linear_cross_entropy_options",
        "LinearCrossEntropyOptions._adjust",
        function(_losses.choose_as_on_cpu),
        "A chunked linear_cross_entropy sums 16-bit floats in 16 bits, where CPU's takes float32.",
    ),
    Wrapper(
        "torch.nested._internal.sdpa",
        "jagged_scaled_dot_product_attention",
        function(_jagged.attend),
        "Attention over a jagged batch asks for strided nested tensors, which the device lacks.",
        is_copied=True,
    ),
    Wrapper(
        "torch.autograd.profiler",
        "profile.__init__",
        function(_profiler.time_by_events),
        "The profiler shows no time for the device, as Kineto has no tracer for it.",
    ),
)

_DISTRIBUTED = (
    Wrapper(
        "torch.distributed",
        "BackendConfig.__init__",
        function(_distributed.serve_both),
        "A process group serves either the CPU or the device, and not both.",
    ),
    Wrapper(
        "torch.distributed.tensor._random",
        "_get_device_handle",
        function(_distributed.draw_as_on_cpu),
        "DTensor takes the generator for a counter-based one, and corrupts the CPU's.",
    ),
)

_HUGGING_FACE = (
    Wrapper(
        "safetensors",
        "safe_open",
        _safetensors.safe_open,
        "Files do not load onto the device, which PEFT names even for a model on the CPU.",
        is_copied=True,
    ),
    Wrapper(
        "kernels",
        "_validate_device_type",
        function(_hugging_face.validate_device_type),
        "A model's train() and eval() raise.",
        beside="kernelize",
    ),
    Wrapper(
        "accelerate.state",
        "PartialState._prepare_backend",
        function(_hugging_face.prepare_backend),
        "Under torchrun, each rank trains alone.",
    ),
    Wrapper(
        "transformers.training_args",
        "TrainingArguments.device",
        getter(_hugging_face.training_device),
        "Accelerate puts the model on the device, and Trainer its batches on the CPU.",
    ),
    Wrapper(
        "transformers.training_args",
        "is_torch_bf16_gpu_available",
        function(_hugging_face.has_bfloat16),
        "Trainer refuses bf16=True.",
    ),
)


def _for_lightning(package: str, module: str, connector: str, ids: str) -> tuple[Wrapper, ...]:
    return (
        *(
            Wrapper(f"{package}.{module}", f"{connector}.{name}", function(wrapper), reason)
            for name, wrapper, reason in (
                ("__init__", _lightning.connect, 'accelerator="wick" is refused.'),
                (
                    "_check_config_and_set_final_flags",
                    _lightning.choose_accelerator,
                    "By default, a model on the device is moved to the CPU and trained there.",
                ),
                ("_choose_strategy", _lightning.choose_strategy, "One process trains on the CPU."),
                (
                    "_check_and_init_precision",
                    _lightning.choose_precision,
                    "Mixed precision is turned on for CUDA, and not for the device.",
                ),
            )
        ),
        Wrapper(
            f"{package}.strategies.ddp",
            f"DDPStrategy.{ids}",
            function(_lightning.device_ids),
            "DDP asks for a CUDA stream.",
        ),
    )


_TRAINER = (
    "trainer.connectors.accelerator_connector",
    "_AcceleratorConnector",
    "determine_ddp_device_ids",
)
_FABRIC = ("connector", "_Connector", "_determine_ddp_device_ids")
_LIGHTNING = (
    *_for_lightning("lightning.pytorch", *_TRAINER),
    *_for_lightning("pytorch_lightning", *_TRAINER),
    *_for_lightning("lightning.fabric", *_FABRIC),
    *_for_lightning("lightning_fabric", *_FABRIC),
)

_QUANTIZATION = (
    Wrapper(
        "torchao.kernel.intmm",
        "safe_int_mm",
        function(on_device(_torchao.integer_product)),
        "Each product of integers prints its operand, which cuts the trace.",
        is_copied=True,
    ),
    *(
        Wrapper(
            f"torchao.quantization.quantize_.workflows.{module}",
            f"{name}.__torch_function__",
            _torchao.linear_in_one_call(describe),
            "The Python of a linear layer takes several times as long as its product.",
        )
        for module, name, describe in (
            ("int8.int8_tensor", "Int8Tensor", _torchao.int8_scheme),
            ("intx.intx_unpacked_to_int8_tensor", "IntxUnpackedToInt8Tensor", _torchao.intx_scheme),
        )
    ),
)

WRAPPERS = (
    *_RAW_ACCESS,
    *_TRAINING,
    *(_DISTRIBUTED if torch.distributed.is_available() else ()),
    *_HUGGING_FACE,
    *_LIGHTNING,
    *_QUANTIZATION,
)
