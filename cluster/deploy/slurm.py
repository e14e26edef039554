"""One night on SLURM: python slurm.py RECORDINGS ADS STORE

Needs dask-jobqueue and cryptography, and paths that every node sees.
"""

import sys

import dask
from dask_jobqueue import SLURMCluster

import hpe

WORKERS = 64

if __name__ == "__main__":
    recordings, ads, store = sys.argv[1:]
    with SLURMCluster(
        cores=8,
        processes=1,  # each thread watches over one child process
        memory="8GB",
        walltime="06:00:00",
        security=True,  # keys made for this night, since other users share the network
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        cluster.scale(cores=WORKERS)
        keys = cluster.security
        with dask.config.set(
            {
                "distributed.comm.tls.ca-file": keys.tls_ca_file,
                "distributed.comm.tls.client.cert": keys.tls_client_cert,
                "distributed.comm.tls.client.key": keys.tls_client_key,
            }
        ):
            address = cluster.scheduler_address
            done = hpe.run(recordings, store, ads=ads, scheduler=address, wait_for_workers_s=7200)
    sys.exit(0 if done.complete else 3)
