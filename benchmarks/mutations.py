"""Damaging a file's bytes at random, for fuzzing any reader."""

import random
import re

_TOKENS = (
    *(bytes([byte]) for byte in b"\0\xff\x80\n\r\t \"',;|:.-<>[]{}"),
    *(b"\xef\xbb\xbf", b"\xff\xff\xff\x7f", b"\xff" * 8, b"\0" * 8, b"nan", b"inf", b"null"),
    *(text.encode() for text in ("é", "\u00a0", "\uff11", "\u0663", "²")),
)
_NUMBERS = (b"", b"0", b"-1", b"1e999", b"1e-320", b"1048576", b"2147483648", b"9" * 19, b"9" * 400)


def mutated(data: bytes, rng: random.Random) -> bytes:
    """After one to four edits, which add at most 2 MB each. `rng` alone decides them."""
    for _ in range(rng.choice((1, 1, 2, 4))):
        start = rng.randrange(len(data) + 1)
        end = min(len(data), start + rng.choice((1, 2, 8, 32, 200)))
        match rng.randrange(9):
            case 0:  # flip a bit
                new = bytes(byte ^ (1 << rng.randrange(8)) for byte in data[start : start + 1])
                end = start + 1
            case 1:
                new = rng.randbytes(end - start)
            case 2:  # overwrite, which keeps a binary format's offsets
                new = rng.choice(_TOKENS)
                end = start + len(new)
            case 3:  # insert
                new, end = rng.choice(_TOKENS), start
            case 4:  # delete, at times up to the end
                new, end = b"", rng.choice((end, end, len(data)))
            case 5:  # repeat
                new = data[start:end] * rng.choice((2, 3, 100, 10_000))
            case 6:  # copy from elsewhere
                source = rng.randrange(len(data) + 1)
                new = data[source : source + end - start]
            case _:  # put an extreme in place of the next number
                if number := re.compile(rb"\d+").search(data, start):
                    start, end = number.span()
                new = rng.choice(_NUMBERS)
        data = data[:start] + new + data[end:]
    return data
