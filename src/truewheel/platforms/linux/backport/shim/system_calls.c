/* Functions that only make a system call. On a kernel without it they fail with ENOSYS, as glibc's do.
 *
 * SPDX-License-Identifier: MIT-0
 */
#include "shim.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Every argument is an integer or a pointer, so six registers carry any of their calls through unchanged. */
#define SYSTEM_CALL(name) \
    static long shim_##name(long a, long b, long c, long d, long e, long f) { \
        return syscall(SYS_##name, a, b, c, d, e, f); \
    } \
    EXPORT(name)

SYSTEM_CALL(close_range);
SYSTEM_CALL(copy_file_range);
SYSTEM_CALL(execveat);
SYSTEM_CALL(fsconfig);
SYSTEM_CALL(fsmount);
SYSTEM_CALL(fsopen);
SYSTEM_CALL(fspick);
SYSTEM_CALL(getrandom);
SYSTEM_CALL(gettid);
SYSTEM_CALL(memfd_create);
SYSTEM_CALL(mount_setattr);
SYSTEM_CALL(move_mount);
SYSTEM_CALL(open_tree);
SYSTEM_CALL(pidfd_getfd);
SYSTEM_CALL(pidfd_open);
SYSTEM_CALL(pidfd_send_signal);
SYSTEM_CALL(tgkill);

static int shim_getcpu(unsigned *cpu, unsigned *node) { return syscall(SYS_getcpu, cpu, node, NULL); }
EXPORT(getcpu);

static int shim_epoll_pwait2(int fd, void *events, int count, const void *timeout, const sigset_t *mask) {
    return syscall(SYS_epoll_pwait2, fd, events, count, timeout, mask, (size_t)(_NSIG / 8));
}
EXPORT(epoll_pwait2);

/* A kernel without the call is treated as one that does not know the flags. */
static int shim_mlock2(const void *start, size_t size, unsigned flags) {
    if (!flags)
        return mlock(start, size);
    long status = syscall(SYS_mlock2, start, size, flags);
    return status != 0 && errno == ENOSYS ? fail(EINVAL) : status;
}
EXPORT(mlock2);
