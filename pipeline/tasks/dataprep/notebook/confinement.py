"""Has the operating system keep a program, and all that it starts, from writing outside a folder.

On Linux this file is the launcher: `python confinement.py FOLDER PROGRAM ARGUMENT...`.
"""

import ctypes
import os
import platform
import struct
import subprocess
import sys

_MACOS_PROFILE = """(version 1) (allow default) (deny file-write*)
(allow file-write* (subpath (param "FOLDER")) (subpath "/dev"))"""

# From linux/landlock.h. Version 2 added the right to move a file, and 3 the right to truncate one.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE = 0x2
_CHANGES_BY_VERSION = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}
# Landlock lets through the system calls that set modes, owners, times and extended attributes.
_ATTRIBUTE_CALLS = {
    "x86_64": (*range(90, 95), 132, 188, 189, 190, 197, 198, 199, 235, 260, 261, 268, 280),
    "aarch64": (5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 88),
}
_NEWER_ATTRIBUTE_CALLS = 452, 463, 466, 469  # the same on every processor
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_SKIP, _ALLOW = 0x0005_0000, 0x7FFF_0000
_SET_SECCOMP, _NO_NEW_PRIVILEGES = 22, 38


def launcher(folder: str) -> list[str]:
    """What goes in front of a command to confine it, or nothing if this system cannot."""
    command = [sys.executable, "-I", "-S", __file__, folder]
    if sys.platform == "darwin":
        command = ["/usr/bin/sandbox-exec", "-D", f"FOLDER={folder}", "-p", _MACOS_PROFILE]
    trial = subprocess.run([*command, "true"], capture_output=True)
    return [] if trial.returncode else command


def _call(function: str, *arguments: int | bytes | None) -> int:
    values = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result = getattr(ctypes.CDLL(None, use_errno=True), function)(*values)
    if result < 0:
        raise OSError(ctypes.get_errno(), function)
    return result


def _forbid_writes_outside(folder: str) -> None:
    version = _call("syscall", _CREATE_RULESET, None, 0, 1)
    changes = _CHANGES_BY_VERSION[min(version, 3)]
    rules = _call("syscall", _CREATE_RULESET, struct.pack("Q", changes), 8, 0)
    # Terminals and GPUs are in /dev, and the locks of multiprocessing in /dev/shm.
    for path, rights in {folder: changes, "/dev": _WRITE_FILE, "/dev/shm": changes}.items():
        if os.access(path, os.F_OK):
            rule = struct.pack("=Qi", rights, os.open(path, os.O_RDONLY))
            _call("syscall", _ADD_RULE, rules, 1, rule, 0)
    _call("syscall", _RESTRICT_SELF, rules, 0)


def _skip_attribute_calls() -> None:
    """They report success and do nothing. Such a filter sees no paths, so it holds everywhere."""
    steps = [(_LOAD, 0, 0, 0)]
    for number in _ATTRIBUTE_CALLS.get(platform.machine(), ()) + _NEWER_ATTRIBUTE_CALLS:
        steps += [(_JUMP_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _SKIP)]
    steps.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    _call("prctl", _SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)


if __name__ == "__main__":
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _forbid_writes_outside(sys.argv[1])
    _skip_attribute_calls()
    os.execvp(sys.argv[2], sys.argv[2:])
