"""Computes on two workers that dask-jobqueue starts as jobs."""

import os

from dask.distributed import Client
from dask_jobqueue import SLURMCluster

scheduler = {"host": "127.0.0.1", "dashboard_address": None}
with SLURMCluster(cores=1, memory="1GB", nanny=False, log_directory="logs", scheduler_options=scheduler) as cluster:
    cluster.scale(jobs=2)
    with Client(cluster) as client:
        client.wait_for_workers(2)
        jobs = set(client.run(lambda: os.environ["SLURM_JOB_ID"]).values())
        total = sum(client.gather(client.map(lambda n: n * n, range(10))))
print(total, "from", len(jobs), "jobs")
