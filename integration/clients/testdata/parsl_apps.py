"""Runs apps on a block of two nodes, whose workers Parsl starts with srun."""

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def double(n):
    import os

    return 2 * n, os.environ["SLURM_STEP_NODELIST"]


provider = SlurmProvider(nodes_per_block=2, launcher=SrunLauncher(), walltime="00:10:00")
executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
    results = [future.result() for future in [double(n) for n in range(4)]]
print([value for value, _ in results], results[0][1])
