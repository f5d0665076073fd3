"""Knowing a file by its content."""

from pathlib import Path

import google_crc32c


def checksum(path: Path) -> str:
    """Return a file's size and CRC32C, which take no longer to find than the file takes to read."""
    found = 0
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            found = google_crc32c.extend(found, piece)
        return f"{file.tell()}-{found:08x}"
