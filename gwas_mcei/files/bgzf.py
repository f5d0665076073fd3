"""BGZF: gzip in small blocks that state their size, so that tabix can index it (SAM specification, section 4.1)."""

import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

from gwas_mcei.spans import spans

# Text that does not shrink must still fit in a block of 65,536 bytes.
BLOCK_TEXT = 0xFF00
_HEADER = bytes.fromhex("1f8b 0804 00000000 00ff 0600 4243 0200")


def write_pieces(path: Path, pieces: Iterable[memoryview | bytes]) -> None:
    """Write the pieces one after another, as BGZF if the name ends in .gz."""
    with path.open("wb") as file:
        if path.suffix != ".gz":
            file.writelines(pieces)
            return
        for piece in pieces:
            file.writelines(_block(piece[span]) for span in spans(len(piece), BLOCK_TEXT))
        file.write(_block(b""))  # Readers take a file without this to be cut short.


def _block(text: memoryview | bytes) -> bytes:
    packed = zlib.compress(text, 1, wbits=-15)
    size = struct.pack("<H", len(_HEADER) + len(packed) + 9)
    return _HEADER + size + packed + struct.pack("<II", zlib.crc32(text), len(text))
