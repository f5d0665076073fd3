import gzip
import lzma
import os

import pytest
import zstandard

from gwas_mcei.errors import InputError
from gwas_mcei.files import text
from gwas_mcei.files.text import read_lines
from tests.files.workbooks import write_workbook

TEXT = "IID\tgröße\tsite\na\t1.5\tTromsø\nb\t2\tSão Paulo\n"
PACKERS = {"": bytes, ".gz": gzip.compress, ".zst": zstandard.compress, ".xz": lzma.compress}


def read(path, content=None):
    if content is not None:
        path.write_bytes(content)
    return "".join(line for _, line in read_lines(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ending", PACKERS)
def test_every_encoding_and_compression_whatever_the_name(tmp_path, encoding, ending):
    content = PACKERS[ending](TEXT.replace("\n", "\r\n").encode(encoding))
    assert read(tmp_path / f"a.txt{ending}", content) == read(tmp_path / "a", content) == TEXT


def test_a_pipe_is_read_once(tmp_path):
    out, into = os.pipe()
    os.write(into, gzip.compress(TEXT.encode("utf-16")))
    os.close(into)
    assert read(tmp_path / f"/dev/fd/{out}") == TEXT
    os.close(out)


def test_accents_past_the_sample_are_utf_8_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "SAMPLED_BYTES", 64)
    late = "a b\n" * 100 + TEXT
    assert read(tmp_path / "a", late.encode()) == late
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(tmp_path / "a", late.encode("cp1252"))


@pytest.mark.parametrize("ending", [".gz", ".zst", ".xz"])
def test_damaged_compression_is_refused(tmp_path, ending):
    whole = PACKERS[ending]("".join(f"{n * n}\n" for n in range(999)).encode())
    for content in whole[:-9], whole[:10] + b"\xff" * 30 + whole[40:]:
        with pytest.raises(InputError, match="damaged or cut short"):
            read(tmp_path / f"a{ending}", content)


def test_what_is_not_text_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not text"):
        read(tmp_path / "a", bytes(range(256)))
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read(tmp_path / "a.xlsx", b"IID,y\n")


def test_a_workbook_gives_its_first_sheet_of_data(tmp_path, caplog):
    path = write_workbook(
        tmp_path / "a.XLSX", [], [["Made on Monday"]], [["IID", 'a,"b"'], [1001, 0.1], ["007", None]], [["notes"]]
    )
    assert read(path) == '"IID","a,""b"""\n"1001","0.1"\n"007",""\n'
    assert "only the first is read" in caplog.text
