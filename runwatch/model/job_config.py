"""How a run was set up, as far as its logs and its command line say."""

from collections.abc import Mapping

JobConfig = Mapping[str, float | str]  # by the names below

# Each name in words, in the order in which people ask.
SETTINGS = {
    "lr": "learning rate",
    "min_lr": "least learning rate",
    "lr_schedule": "schedule",
    "warmup_steps": "warm-up steps",
    "global_batch_size": "global batch size",
    "micro_batch_size": "micro batch size",
    "batch_size": "batch size",
    "mini_batch_size": "mini batch size",
    "accumulation_steps": "gradient accumulation",
    "sequence_length": "sequence length",
    "prompt_length": "prompt length",
    "response_length": "response length",
    "precision": "precision",
    "fp8": "FP8 format",
    "gradient_clip": "gradient clip",
    "weight_decay": "weight decay",
    "data_parallel": "data parallel",
    "sharded_data_parallel": "sharded data parallel",
    "tensor_parallel": "tensor parallel",
    "pipeline_parallel": "pipeline parallel",
    "context_parallel": "context parallel",
    "expert_parallel": "expert parallel",
    "zero_stage": "ZeRO stage",
    "save_interval": "steps between checkpoints",
}
VERSIONS = {
    "cann": "CANN",
    "cuda": "CUDA",
    "cuda_driver_api": "CUDA driver API",
    "nccl": "NCCL",
    "torch": "PyTorch",
    "torch_npu": "torch_npu",
    "deepspeed": "DeepSpeed",
    "transformers": "Transformers",
    "mmengine": "MMEngine",
}
