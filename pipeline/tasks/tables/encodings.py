"""From a text file in any encoding to UTF-8 with plain line ends."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

from pipeline.system.messages import logger
from pipeline.tasks.tables.table import DataError, Limits

_MARKS = (  # UTF-32's mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE_BYTES = 1 << 16


def read_utf8(path: Path, limits: Limits) -> bytes:
    data = _unpacked(path, limits)
    if not data.isascii() or b"\0" in data[:_SAMPLE_BYTES]:
        data = _to_utf8(path, data).removeprefix(codecs.BOM_UTF8)
    if b"\0" in data:
        raise DataError(f"{path} is not a text file. Save it as CSV, Parquet or xlsx.")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data


def _unpacked(path: Path, limits: Limits) -> bytes:
    data = path.read_bytes()
    if not data.startswith(b"\x1f\x8b"):
        return data
    parts, size = [], 0
    try:
        with gzip.open(path) as file:
            while part := file.read(1 << 24):
                parts.append(part)
                size += len(part)
                limits.check(path, size_bytes=size)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise DataError(f"{path} is a damaged or incomplete gzip file.") from None
    return b"".join(parts)


def _to_utf8(path: Path, data: bytes) -> bytes:
    try:
        if encoding := _wide_encoding(data[:_SAMPLE_BYTES]):
            return data.decode(encoding).encode()
        data.decode()
        return data
    except UnicodeError:
        if b"\0" in data:
            return data  # the caller says that this is no text
    return data.decode(_legacy_encoding(path, data), errors="replace").encode()


def _wide_encoding(sample: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if sample.startswith(mark):
            return encoding
    for encoding, high_bytes in (("utf-16-le", sample[1::2]), ("utf-16-be", sample[::2])):
        if high_bytes.count(0) > 0.7 * len(high_bytes):
            return encoding
    return None


def _legacy_encoding(path: Path, data: bytes) -> str:
    """Lone accents and currency signs mean Windows-1252. Detectors often get those wrong."""
    from charset_normalizer import from_bytes

    lines = [line for line in data[: 16 * _SAMPLE_BYTES].splitlines() if not line.isascii()]
    sample = b"\n".join(lines[:500])
    if not re.search(rb"[\x80-\xff]{4}|(?:[\x81-\x9f][\x40-\xfc]){2}", sample):
        return "cp1252"
    candidates = ["cp1252", "cp1251", "gb18030", "cp932", "cp949", "big5", "cp1253", "cp1256"]
    best = from_bytes(sample, cp_isolation=candidates).best()
    encoding = best.encoding if best else "cp1252"
    logger.warning(
        f"{path} is not UTF-8, and was read as {encoding}. If names look wrong, save it as UTF-8."
    )
    return encoding
