"""Before the daemon starts: mark as failed the runs that died with the last one.

The daemon's runs are its child processes, and its supervisor ends them with it. Dagster would
count one as running until run_deadline, and start no other meanwhile.
"""

import check_storage_url
import dagster as dg

_UNDER_WAY = [
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]

if __name__ == "__main__":
    check_storage_url.check()
    with dg.DagsterInstance.get() as instance:
        for run in instance.get_runs(dg.RunsFilter(statuses=_UNDER_WAY)):
            if run.remote_job_origin is not None:  # `audit-assets run` has none, and may be alive
                instance.report_run_failed(run, "The daemon was restarted during this run.")
