"""Warns of landing files that are not read, and of those that arrived with their accents lost."""

from collections.abc import Iterator, Sequence

from audit_assets.ingest.formats.text import LOST_ACCENTS
from audit_assets.ingest.landing.files import Scan
from audit_assets.ingest.values.cells import show
from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.state.ledger import Batch

_SHOWN = 3


def warn_of_files(scan: Scan, new: Sequence[Batch]) -> Iterator[RuleResult]:
    if unread := scan.unread:
        yield RuleResult(
            "contract",
            "no_file_is_left_unread",
            Verdict.WARNED,
            _join_first(unread),
            failures=len(unread),
            advice="Its rows are missing until it is read. Every run warns while it is there.",
        )
    if damaged := [_describe_loss(batch) for batch in new if LOST_ACCENTS in batch.conventions]:
        yield RuleResult(
            "contract",
            "accents_are_intact",
            Verdict.WARNED,
            _join_first(damaged),
            failures=len(damaged),
            advice="No setting brings them back. Export the file again as UTF-8, land it, and "
            "withdraw the damaged one with `audit-assets retract`.",
        )


def _describe_loss(batch: Batch) -> str:
    word = show(batch.conventions[LOST_ACCENTS])
    text = f"The accents of {batch.file} were already lost when it arrived, as in {word}."
    if headings := [show(name) for name in batch.extra_columns if "\ufffd" in name]:
        text += f" No column matches {', '.join(headings[:_SHOWN])}."
    return text


def _join_first(sentences: Sequence[str]) -> str:
    more = len(sentences[_SHOWN:])
    return " ".join(sentences[:_SHOWN]) + (f" And {more:,} more like these." if more else "")
