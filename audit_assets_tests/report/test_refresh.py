"""What a run leaves in `report.html`."""

import os
import time

from audit_assets.report.page import refresh_report
from audit_assets_tests.release import shop
from audit_assets_tests.release.test_query import held_by_another_program


def refresh(workspace):
    return refresh_report(workspace.data, workspace.project, workspace.clock())


def test_it_replaces_a_yes_keeps_the_files_permissions_and_waits_for_no_lock(workspace):
    path = shop.opened(workspace).data.root / "report.html"
    assert refresh(workspace) is None
    assert "<h1>Yes." in path.read_text(encoding="utf-8")
    path.chmod(0o600)
    workspace.land("sales/second.csv", shop.HEADER, "c,2026-03-04 08:00:00,north,-5.00")
    workspace.run()
    with held_by_another_program(workspace):
        start = time.monotonic()
        assert refresh(workspace) is None
        assert time.monotonic() - start < workspace.project.target.lock_timeout.total_seconds() / 2
    assert "<h1>No: bronze.sales is blocked." in path.read_text(encoding="utf-8")
    assert path.stat().st_mode & 0o777 == 0o600
    assert not list(path.parent.glob(".report*"))


def test_a_report_that_cannot_be_renewed_no_longer_says_yes(workspace):
    path = shop.opened(workspace).data.root / "report.html"
    refresh(workspace)
    workspace.data.journal.write_bytes(b"not a database" * 1000)
    warning = refresh(workspace)
    assert warning.startswith(f"{path} could not be written (") and "\n" not in warning
    page = path.read_text(encoding="utf-8")
    assert ("Yes" in page, "could not write its report" in page) == (False, True)


def test_it_does_not_wait_for_the_reader_of_a_pipe(workspace):
    shop.declare(workspace).data.root.mkdir()
    os.mkfifo(workspace.data.root / "report.html")
    assert "not a regular file" in refresh(workspace)
