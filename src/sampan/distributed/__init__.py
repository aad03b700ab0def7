"""Several workers under `mpiexec` or Slurm, in Paddle's spelling. docs/scaling.md says how."""

from sampan.core.public import publish

__all__: list[str] = []
_ENVIRONMENT = ("ParallelEnv", "get_rank", "get_world_size", "init_parallel_env", "is_initialized")
_COLLECTIVES = (
    *("ReduceOp", "all_gather", "all_reduce", "alltoall", "barrier", "broadcast"),
    *("c_allreduce_xsum", "reduce_scatter"),
)

publish(
    globals(),
    dict.fromkeys(_ENVIRONMENT, "sampan.distributed.environment")
    | dict.fromkeys(_COLLECTIVES, "sampan.distributed.collectives")
    | {"DataParallel": "sampan.distributed.data_parallel"},
)
