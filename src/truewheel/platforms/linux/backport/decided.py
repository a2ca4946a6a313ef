"""The part of the backport's table that was decided by name, each entry with its reason. It overrides generated.txt.

glibc's NEWS says why each version was made: https://sourceware.org/git/?p=glibc.git;a=blob;f=NEWS
"""

from collections.abc import Iterator
from typing import NamedTuple

from truewheel.platforms.linux.exports import LIBC
from truewheel.platforms.linux.policy import NEVER
from truewheel.util.versions import Version

SHIM = "libtruewheel-shim.so"
LIBM, LIBPTHREAD = "libm.so.6", "libpthread.so.0"


class Cure(NamedTuple):
    """What to use in place of a symbol that is too new."""

    name: str
    library: str
    version: str  # Empty for the architecture's first, and for the shim's.
    reason: str
    difference: str = ""  # What a caller could notice,
    differs_before: Version = NEVER  # if the floor is older than this.


_Entries = Iterator[tuple[tuple[str, str], Cure]]


def _older(release: str, names: str, library: str, reason: str, difference: str = "", version: str = "") -> _Entries:
    """Yield entries that bind functions to their own earlier versions."""
    for name in names.split():
        yield (name, f"GLIBC_{release}"), Cure(name, library, version, reason, difference)


def _shimmed(release: str, names: str, reason: str, difference: str = "", *, is_renamed: bool = False) -> _Entries:
    """Yield entries for functions that the shim defines. shim/shim.h tells why some get another name."""
    for name in names.split():
        new_name = f"truewheel_{name}" if is_renamed else name
        yield (name, f"GLIBC_{release}"), Cure(new_name, SHIM, "", reason, difference)


def _before_c23(names: str, prefix: str, version: str, difference: str) -> _Entries:
    reason = "C23 added binary numbers, and the headers choose these for all code with _GNU_SOURCE"
    for name in names.split():
        yield (f"__isoc23_{name}", "GLIBC_2.38"), Cure(prefix + name, LIBC, version, reason, difference)


_NO_SVID = "the new version only leaves out SVID error handling, which is off unless a program asks for it"
_NO_ERANGE = "on glibc 2.17, a result that is too small to represent does not set errno"
_SYSTEM_CALL = "it only makes a system call"
_OVER_OLDER = "it is a few lines over functions that glibc 2.17 has"
_WAIT = "the shim calls the real function if there is one, and otherwise the wait that goes by the system's time"
_SET_BACK = "before glibc {}, setting the system's time back makes a wait longer"
_NO_0B = "the prefix `0b` is not read as the start of a binary number"
_NO_BINARY = "`%i` does not read the prefix `0b` as the start of a binary number"
_SCANF = "scanf fscanf sscanf vscanf vfscanf vsscanf wscanf fwscanf swscanf vwscanf vfwscanf vswscanf"
_STRTOL = "strtol strtoll strtoul strtoull strtoimax strtoumax wcstol wcstoll wcstoul wcstoull wcstoimax wcstoumax"
_CLOCK_WAITS = (
    "pthread_cond_clockwait pthread_mutex_clocklock pthread_rwlock_clockrdlock pthread_rwlock_clockwrlock sem_clockwait"
)

# By a symbol's name and version.
DECIDED = dict(
    [
        *_older("2.27", "expf logf log2f powf", LIBM, _NO_SVID),
        *_older("2.29", "exp log log2 pow", LIBM, _NO_SVID),
        *_older("2.35", "hypot hypotf", LIBM, _NO_SVID),
        *_older("2.38", "fmod fmodf", LIBM, _NO_SVID),
        (("exp2f", "GLIBC_2.27"), Cure("exp2f", LIBM, "", _NO_SVID, _NO_ERANGE, (2, 28))),
        (("exp2", "GLIBC_2.29"), Cure("exp2", LIBM, "", _NO_SVID, _NO_ERANGE, (2, 28))),
        (("exp10f", "GLIBC_2.32"), Cure("exp10f", LIBM, "", _NO_SVID, _NO_ERANGE, (2, 28))),
        (("exp10", "GLIBC_2.39"), Cure("exp10", LIBM, "", _NO_SVID, _NO_ERANGE, (2, 28))),
        *_older("2.23", "lgamma lgammaf lgammal", LIBM, "the new version only spares a program's own `signgam`"),
        *_older(
            "2.24",
            "quick_exit",
            LIBC,
            "the new version only leaves out thread-local destructors",
            "the calling thread's thread-local variables are destroyed",
            version="GLIBC_2.10",
        ),
        *_older(
            "2.27",
            "glob glob64",
            LIBC,
            "the structure is the same, and the new version only treats symbolic links otherwise",
            "a symbolic link that leads nowhere may not be matched",
        ),
        *_older(
            "2.34",
            "pthread_kill",
            LIBPTHREAD,
            "the new version only changes the result for a thread that has ended",
            "a thread that has ended, and has not been joined, gives ESRCH and not success",
        ),
        *_before_c23(_STRTOL, "", "", _NO_0B),
        *_before_c23("strtol_l strtoul_l wcstol_l wcstoll_l wcstoul_l wcstoull_l", "", "GLIBC_2.3", _NO_0B),
        *_before_c23("strtoll_l strtoull_l", "", "GLIBC_2.3.3", _NO_0B),
        *_before_c23(_SCANF, "__isoc99_", "GLIBC_2.7", _NO_BINARY),
        (("__memcmpeq", "GLIBC_2.35"), Cure("memcmp", LIBC, "", "its result is only compared with zero")),
        *_shimmed("2.34", "__libc_start_main", "the old version expects its caller to run the program's constructors"),
        *_shimmed("2.32", "__libc_single_threaded", "zero is always a safe answer"),
        *_shimmed(
            "2.33",
            "stat stat64 lstat lstat64 fstat fstat64 fstatat fstatat64 mknod mknodat",
            "the headers used to turn these into `__xstat` and its kin",
        ),
        *_shimmed("2.25", "getrandom", _SYSTEM_CALL),
        *_shimmed("2.26", "preadv2 preadv64v2 pwritev2 pwritev64v2", _SYSTEM_CALL),
        *_shimmed("2.27", "copy_file_range memfd_create mlock2", _SYSTEM_CALL),
        *_shimmed("2.28", "renameat2 statx", _SYSTEM_CALL),
        *_shimmed("2.29", "getcpu", _SYSTEM_CALL),
        *_shimmed("2.30", "getdents64 gettid tgkill", _SYSTEM_CALL),
        *_shimmed("2.34", "close_range execveat", _SYSTEM_CALL),
        *_shimmed("2.35", "epoll_pwait2", _SYSTEM_CALL),
        *_shimmed("2.36", "fsconfig fsmount fsopen fspick mount_setattr move_mount open_tree", _SYSTEM_CALL),
        *_shimmed("2.36", "pidfd_getfd pidfd_open pidfd_send_signal", _SYSTEM_CALL),
        *_shimmed("2.18", "__issignaling __issignalingf __issignalingl", "it only tests bits", is_renamed=True),
        *_shimmed("2.26", "__issignalingf128", "it only tests bits"),
        *_shimmed("2.22", "fmemopen", "the old version seeks and ends its contents otherwise than POSIX says"),
        *_shimmed("2.25", "explicit_bzero __explicit_bzero_chk getentropy", _OVER_OLDER),
        *_shimmed("2.26", "reallocarray", _OVER_OLDER),
        *_shimmed("2.34", "closefrom", _OVER_OLDER),
        *_shimmed("2.36", "arc4random arc4random_buf arc4random_uniform", "it only asks the kernel for random bytes"),
        *_shimmed("2.38", "strlcpy strlcat wcslcpy wcslcat", _OVER_OLDER),
        *_shimmed("2.38", "__strlcpy_chk __strlcat_chk __wcslcpy_chk __wcslcat_chk", _OVER_OLDER),
        *_shimmed("2.30", _CLOCK_WAITS, _WAIT, _SET_BACK.format("2.30"), is_renamed=True),
        *_shimmed("2.31", "pthread_clockjoin_np", _WAIT, _SET_BACK.format("2.31"), is_renamed=True),
        *_shimmed(
            "2.18",
            "__cxa_thread_atexit_impl",
            "the shim calls the real function if there is one, and otherwise keeps a list for each thread",
            "on glibc 2.17, `exit` may destroy a static variable before a thread-local one that is older",
            is_renamed=True,
        ),
        *_shimmed(
            "2.33",
            "mallinfo2",
            "the shim calls the real function if there is one, and otherwise `mallinfo`",
            "before glibc 2.33, its counts wrap round at 4 GiB",
            is_renamed=True,
        ),
        *_shimmed(
            "2.35",
            "_dl_find_object",
            "the shim calls the real function if there is one, and otherwise `dl_iterate_phdr`, as unwinders used to",
            "before glibc 2.35, it takes the loader's lock, so a signal handler must not unwind",
            is_renamed=True,
        ),
        (("__divmodti4", "GCC_7.0.0"), Cure("__divmodti4", SHIM, "", "it is plain arithmetic")),
    ]
)

# Functions that gained something on which newer headers count, and no new version. Each has the glibc in which it did.
EXTENDED = {"sysconf": ((2, 34), Cure("sysconf", SHIM, "", "SIGSTKSZ and MINSIGSTKSZ now call it, and would be -1"))}

# Common functions that are not rebound, and that do less on an old glibc. Each has the release from which it does not.
WEAKER = {
    **dict.fromkeys(
        ["posix_spawn", "posix_spawnp"],
        ((2, 26), "on glibc 2.17, a failure to start shows only as exit status 127, and POSIX_SPAWN_SETSID is refused"),
    ),
    **dict.fromkeys(
        ["fchmodat", "lchmod"], ((2, 32), "before glibc 2.32, a call that must not follow a symbolic link always fails")
    ),
}
