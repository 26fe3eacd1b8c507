"""Runs an array, or a job that is preempted and resumes, through submitit."""

import os
import pathlib
import sys
import time

import submitit


def wait_for(name):
    while not pathlib.Path(name).exists():
        time.sleep(0.05)


def square(n):
    pathlib.Path("midway.pid").write_text("here")
    wait_for("midway.open")
    return n * n


class Training(submitit.helpers.Checkpointable):
    begun = False

    def __call__(self):
        if self.begun:
            return "resumed from the checkpoint, restart " + os.environ["SLURM_RESTART_COUNT"]
        self.begun = True
        pathlib.Path("midway.pid").write_text("here")
        wait_for("nothing")


executor = submitit.AutoExecutor(folder="logs", cluster="slurm")
executor.update_parameters(timeout_min=10, mem_gb=1, slurm_array_parallelism=2)
if sys.argv[1] == "array":
    jobs = executor.map_array(square, range(4))
    results = [job.result() for job in jobs]
    while (states := {job.get_info(mode="force")["State"] for job in jobs}) & {"RUNNING", "COMPLETING"}:
        time.sleep(0.2)
    print(results, list(states))
else:
    job = executor.submit(Training())
    wait_for("midway.open")
    job._interrupt()  # submitit's own simulation of a preemption: scancel with TERM, then with USR2
    print(job.result())
