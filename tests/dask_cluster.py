"""A Dask cluster on loopback, as joblib's backend."""

from contextlib import contextmanager

import joblib
lazy from distributed import Client, LocalCluster


@contextmanager
def use_dask_backend():
    """Yield the client of a cluster with one worker process, and check that it ran a task."""
    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        yield client
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
