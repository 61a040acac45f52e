"""Decoding a user's file. chardet names the encoding, unless the user does."""

import io
import itertools
import re

from pipeline.errors import ConfigError
from pipeline.system.messages import logger

_CANDIDATES = (  # each further code page takes some Windows-1252 files for its own
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1251", "cp1253", "cp1256", "big5", "cp932", "cp949", "gb18030"),
)
_SAMPLE_BYTES, _SAMPLE_LINES = 4096, 2000
_NON_ASCII = re.compile(rb"(?:[\x40-\x7f]?[\x80-\xff][\x40-\x7f]?)+")  # with adjacent letters
_ADVICE = "save it as UTF-8 or, for a table, set the option encoding=NAME."


def decode(data: bytes, encoding: str | None = None, source: object = "A file") -> str:
    """The text, without a byte order mark. `source` names the file in messages."""
    encoding = guess_encoding(data, source) if encoding is None else encoding
    if encoding is None:
        raise ConfigError(f"{source} is not a text file. If it should be, {_ADVICE}")
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ConfigError(f"{source}, line {line} is not {encoding}. Please {_ADVICE}") from None
    except (LookupError, ValueError):
        raise ConfigError(f"encoding must be a name such as cp1251, not {encoding!r}.") from None


def guess_encoding(data: bytes, source: object) -> str | None:
    """None for binary data. Warns if the guess is a code page, as that may well be wrong."""
    import chardet

    guess = chardet.detect(_sample(data), include_encodings=_CANDIDATES, compat_names=False)
    if (encoding := guess["encoding"]) and not encoding.startswith("utf"):
        logger.warning(
            f"{source} is not Unicode, and was read as {encoding}. If that is wrong, {_ADVICE}"
        )
    return encoding


def _sample(data: bytes) -> bytes:
    """The distinct non-ASCII runs: chardet scores only 16 kB, and digits and repeats skew it."""
    if b"\0" in data[:_SAMPLE_BYTES]:  # UTF-16 and UTF-32 cannot be split at single bytes
        return data[:_SAMPLE_BYTES]
    lines = itertools.islice(itertools.filterfalse(bytes.isascii, io.BytesIO(data)), _SAMPLE_LINES)
    return b",".join(dict.fromkeys(_NON_ASCII.findall(b"".join(lines))))
