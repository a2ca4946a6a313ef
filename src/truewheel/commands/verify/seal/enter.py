"""Runs a command in a mount namespace whose root is a prepared folder.

Usage: python -I -S enter.py PLAN COMMAND...

PLAN is a file of paths with NUL between them: the new root, and then a source and a target for each mount. This is a
program of its own because only a process with one thread may enter a user namespace. It starts once for each import,
so it imports as little as it can.

https://man7.org/linux/man-pages/man7/user_namespaces.7.html
https://man7.org/linux/man-pages/man7/mount_namespaces.7.html
"""

import ctypes
import os
import sys

_CLONE_NEWNS = 0x20000
_CLONE_NEWUSER = 0x10000000
_MS_BIND = 0x1000
_MS_REC = 0x4000
_MS_PRIVATE = 0x40000


def _checked(status: int, action: str) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), f"{action}: {os.strerror(ctypes.get_errno())}")


def _unshare(libc: ctypes.CDLL) -> None:
    """Enter a new mount namespace, as the same user."""
    # Root needs no user namespace, and in one it could no longer read other users' files.
    if libc.unshare(_CLONE_NEWNS) == 0:
        return
    user, group = os.geteuid(), os.getegid()
    _checked(libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS), "unshare")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _enter(root: bytes, mounts: list[bytes]) -> None:
    libc, folder = ctypes.CDLL(None, use_errno=True), os.getcwd()
    _unshare(libc)
    _checked(libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_PRIVATE), None), "mount")
    for source, target in zip(mounts[::2], mounts[1::2], strict=True):
        status = libc.mount(source, root + target, None, ctypes.c_ulong(_MS_BIND | _MS_REC), None)
        _checked(status, f"mount {os.fsdecode(source)}")
    os.chroot(root)
    os.chdir(folder)


def main(plan: str, *command: str) -> None:
    """Become `command`, inside the root that `plan` describes."""
    with open(plan, "rb") as file:
        root, *mounts = file.read().split(b"\0")
    try:
        _enter(root, mounts)
        os.execv(command[0], command)
    except OSError as error:
        sys.exit(error.strerror)


if __name__ == "__main__":
    main(*sys.argv[1:])
