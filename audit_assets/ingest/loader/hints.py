"""Names the settings under which a file's bad rows might be no bad rows at all."""

from collections.abc import Iterator

from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.delimited import NO_QUOTING, DelimitedFile
from audit_assets.ingest.loader.batches import Destination
from audit_assets.ingest.loader.file_load import FileLoad
from audit_assets.ingest.values.cells import show
from audit_assets.project.model.tables import Source


def list_hints(
    con: DuckDBPyConnection, to: Destination, source: Source, load: FileLoad
) -> Iterator[str]:
    reader = load.reader
    owner = f"{'source' if source.layer == 'bronze' else 'seed'} {source.name}"
    if isinstance(reader, DelimitedFile) and reader.has_misquoted_rows:
        yield f"If quotes are plain text in such files, set format.{NO_QUOTING} on {owner}."
    if reader.has_non_data and load.bad:
        query = f"select max(_line) from {to.table} where _batch_id = ?"
        [(last_row,)] = con.execute(query, [load.pending.batch_id]).fetchall()
        if last_row and (found := load.row_filter.find_possible_notes(after=last_row)):
            yield (
                f"If only notes follow from {reader.place(found[0])} on, set format.ends_before:"
                f" {show(found[1])} on {owner}."
            )
