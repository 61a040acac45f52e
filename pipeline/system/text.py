"""Decoding a user's file. chardet names the encoding, unless the user does."""

from pipeline.errors import ConfigError

_SURE = 0.5  # chardet gives Unicode over 0.8, and its guesses among code pages about 0.05
_ADVICE = "save it as UTF-8 or, for a table, set the option encoding=NAME."


def decode(data: bytes, encoding: str | None = None, source: object = "A file") -> str:
    """Returns the text, without a byte order mark. `source` names the file in messages."""
    encoding = guess_encoding(data) if encoding is None else encoding
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ConfigError(f"{source}, line {line} is not {encoding}. Please {_ADVICE}") from None
    except (LookupError, ValueError):
        raise ConfigError(f"encoding must be a name such as cp1251, not {encoding!r}.") from None
    if "\0" in text:
        raise ConfigError(f"{source} is not a text file. If it should be, {_ADVICE}")
    return text


def guess_encoding(data: bytes) -> str:
    """Returns the encoding that chardet is sure of, or else Windows-1252."""
    import chardet

    guess = chardet.detect(data, max_bytes=len(data) + 1, compat_names=False)
    if guess["encoding"] and guess["confidence"] > _SURE:
        return guess["encoding"]
    return "cp1252"
