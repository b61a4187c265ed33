"""File hashes, remembered so that gigabytes of weights are read only once."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from fangyan.files import cache_folder, staged


def file_digest(path: Path) -> str:
    """The file's SHA-256 in hex. It is computed again only if the path, size or modification time is new."""
    path = path.resolve()
    status = path.stat()
    identity = b"%d %d %s" % (status.st_size, status.st_mtime_ns, os.fsencode(path))
    record = cache_folder() / "digests" / hashlib.sha256(identity).hexdigest()
    with suppress(OSError, UnicodeError):
        if re.fullmatch("[0-9a-f]{64}", remembered := record.read_text("ascii")):
            return remembered
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    # A read-only cache costs time, and nothing else.
    with suppress(OSError), staged(record) as temporary:
        temporary.write_text(digest, "ascii")
    return digest
