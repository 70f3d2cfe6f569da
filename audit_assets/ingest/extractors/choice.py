"""Runs the extractor that a source's `from` names. Each is imported only when it is needed."""

from audit_assets.ingest.extractors.pulls import Pull, PullRequest
from audit_assets.project.model.feeds import FromDatabase, FromFiles, FromPython


def run_extractor(request: PullRequest) -> Pull:
    feed = request.source.feed
    if isinstance(feed, FromDatabase):
        from audit_assets.ingest.extractors.database.pull import pull_database

        return pull_database(request, feed)
    if isinstance(feed, FromFiles):
        from audit_assets.ingest.extractors.files import pull_files

        return pull_files(request, feed)
    assert isinstance(feed, FromPython)
    from audit_assets.ingest.extractors.python import pull_python

    return pull_python(request, feed)
