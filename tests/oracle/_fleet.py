"""Lets Paddle 2's fleet build a rank's program on a CPU. Nothing is sent or received."""

import os
import sys

import paddle
from paddle.distributed import fleet
from paddle.distributed.fleet.base import distributed_strategy
from paddle.distributed.fleet.meta_optimizers import common, sharding_optimizer

from tests.oracle._training_model import BATCH, WIDTH


def become_rank(rank, ranks):
    """Changes this process for good, so call it in a forked one."""
    endpoints = [f"127.0.0.1:{6170 + number}" for number in range(ranks)]
    os.environ.update(
        PADDLE_TRAINER_ID=str(rank),
        PADDLE_TRAINERS_NUM=str(ranks),
        PADDLE_TRAINER_ENDPOINTS=",".join(endpoints),
        PADDLE_CURRENT_ENDPOINT=endpoints[rank],
        FLAGS_selected_gpus="0",
    )
    for module in list(sys.modules.values()):
        if "wait_server_ready" in getattr(module, "__dict__", ()):
            module.wait_server_ready = lambda *_: None
    common.CollectiveHelper._init_communicator = lambda *_, **__: None
    get_flags = paddle.get_flags
    paddle.get_flags = lambda name: {name: True} if name == "FLAGS_dynamic_static_unified_comm" else get_flags(name)
    # Paddle's own versions read a field that today's protobuf has dropped.
    distributed_strategy.get_msg_dict = _read_settings
    distributed_strategy.assign_configs_value = _write_settings
    fleet.init(is_collective=True)


def _read_settings(message):
    values = {field: getattr(message, field.name) for field in message.DESCRIPTOR.fields}
    return {field.name: list(value) if hasattr(value, "extend") else value for field, value in values.items()}


def _write_settings(message, settings):
    for name, value in settings.items():
        if isinstance(value, list):
            getattr(message, name).extend(value)
        else:
            setattr(message, name, value)


def strategy_for(recipe, model):
    parallelism, rewrites = recipe["parallelism"], recipe["rewrites"]
    strategy = fleet.DistributedStrategy()
    strategy.without_graph_optimization = "data" in parallelism
    strategy.fuse_all_reduce_ops = parallelism == "fused data"
    if "shard" in parallelism:
        stages = 2 if "pipeline" in parallelism else 1
        strategy.sharding = True
        strategy.sharding_configs = {
            "sharding_degree": recipe["ranks"] // stages,
            "pp_degree": stages,
            "segment_broadcast_MB": 0.0003,
            "gradient_merge_acc_step": 2 if "gradient merge" in rewrites else 1,
        }
    elif "gradient merge" in rewrites:
        strategy.gradient_merge = True
        strategy.gradient_merge_configs = {"k_steps": 2, "avg": True}
    if "pipeline" in parallelism:
        strategy.pipeline = True
        strategy.pipeline_configs = {"accumulate_steps": 2, "micro_batch_size": 2}
        paddle.base.core.is_compiled_with_cuda = lambda: True
        paddle.base.core.CUDAPlace = lambda _: paddle.CPUPlace()
    if parallelism == "tensor":
        strategy.tensor_parallel = True
        strategy.tensor_parallel_configs = {"tensor_parallel_degree": 2}
    if "mixed precision" in rewrites:
        strategy.amp = True
    if "recompute" in rewrites:
        strategy.recompute = True
        strategy.recompute_configs = {"checkpoints": [value.name for value in model.checkpoints]}
    if "offload" in rewrites:
        strategy.recompute_configs = {"enable_offload": True, "checkpoint_shape": [BATCH, WIDTH]}
    strategy.fp16_allreduce = "half-precision all-reduce" in rewrites
    strategy.localsgd = "local SGD" in rewrites
    return strategy


def watch_sweep():
    """Gives a dict that Paddle's sharding fills: its program `before` and `after` it drops what is `unowned`."""
    seen, sweep = {}, sharding_optimizer.ShardingOptimizer._prune_main_program

    def watched(optimizer, block, shard, rings):
        seen["unowned"] = sorted(name for name in shard.global_params if not shard.has_param(name))
        seen["before"] = block.program.desc.serialize_to_string()
        sweep(optimizer, block, shard, rings)
        seen["after"] = block.program.desc.serialize_to_string()

    sharding_optimizer.ShardingOptimizer._prune_main_program = watched
    return seen
