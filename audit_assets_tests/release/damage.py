"""Ways to change a release behind the product's back."""

import json
import os


def flip_a_bit(file, at=20):
    """In place, and with the same size and time, as a failing disk does it."""
    before = file.stat()
    with file.open("r+b") as opened:
        byte = os.pread(opened.fileno(), 1, at)[0]
        os.pwrite(opened.fileno(), bytes([byte ^ 1]), at)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def read_manifest(workspace):
    return json.loads((workspace.data.current_release / "manifest.json").read_text())


def remove_checksums(workspace):
    """Leave the manifest as the first version of audit-assets wrote it."""
    manifest = read_manifest(workspace)
    del manifest["manifest_sha256"]
    for table in manifest["tables"].values():
        del table["sha256"]
    (workspace.data.current_release / "manifest.json").write_text(json.dumps(manifest))
