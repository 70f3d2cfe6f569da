"""Finds files that are open for writing. Only Linux tells, and only of processes we may see."""

import contextlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path


def find_open_files(folder: Path, files: Mapping[str, Path]) -> set[str]:
    """The names of those files, all under `folder`, that some process is writing."""
    real_folder = folder.resolve()
    names = {
        str(path.resolve() if path.is_symlink() else real_folder / name): name
        for name, path in files.items()
    }
    busy = set()
    for descriptors in Path("/proc").glob("[0-9]*/fd"):
        with contextlib.suppress(OSError):
            for link in list(os.scandir(descriptors)):
                with contextlib.suppress(OSError):
                    name = names.get(os.readlink(link))  # noqa: PTH115
                    # The link's own permissions show the mode in which the file was opened.
                    if name and link.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                        busy.add(name)
    return busy
