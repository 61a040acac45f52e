"""Independent random streams from one seed."""

import hashlib


def derive_seed(*path: int | str) -> int:
    """A seed for the stream that `path` names, such as `(seed, "train", env, episode)`.

    Hashing keeps runs apart where `seed + index` would overlap, and leaves no state to save.
    31 bits suit every generator that an env may pass the seed on to.
    """
    digest = hashlib.blake2b("/".join(map(str, path)).encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 1
