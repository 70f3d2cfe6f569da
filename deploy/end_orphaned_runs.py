"""Before the daemon starts: mark as failed the project's runs that died with the last one.

The daemon's runs are its child processes, and its supervisor ends them with it. Dagster would
count one as running until run_deadline, and start no other meanwhile.
"""

import check_storage_url
import dagster as dg

from audit_assets.defs.ownership import Owner, Share
from audit_assets.monitoring.declarations import Declarations
from audit_assets.settings import Settings

_LOCATION = "audit_assets"  # as in workspace.yaml
_UNDER_WAY = [
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def end_orphaned_runs(owner: Owner) -> None:
    with dg.DagsterInstance.get() as instance:
        for run in instance.get_runs(dg.RunsFilter(statuses=_UNDER_WAY)):
            is_child = run.remote_job_origin is not None  # `audit-assets run` may be alive
            if is_child and owner.find_share(instance, run) is Share.ALL:
                instance.report_run_failed(run, "The daemon was restarted during this run.")


if __name__ == "__main__":
    check_storage_url.check()
    settings = Settings.resolve()
    # The daemon starts even if the project does not load. The watchdog reports that.
    if project := Declarations(settings).current():
        end_orphaned_runs(Owner(project, settings.data, _LOCATION))
