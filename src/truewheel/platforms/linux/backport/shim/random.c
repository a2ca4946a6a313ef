/* Random bytes, always straight from the kernel. SPDX-License-Identifier: MIT-0 */
#include "shim.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define MOST_ENTROPY 256

/* Fills the buffer from `fd`, or by getrandom if that is -1. */
static int fill(int fd, char *buffer, size_t size) {
    while (size) {
        long got = fd < 0 ? syscall(SYS_getrandom, buffer, size, 0) : read(fd, buffer, size);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got ? -1 : fail(EIO);
        buffer += got;
        size -= got;
    }
    return 0;
}

static int shim_getentropy(void *buffer, size_t size) { return size > MOST_ENTROPY ? fail(EIO) : fill(-1, buffer, size); }
EXPORT(getentropy);

/* /dev/urandom answers even before the kernel has gathered entropy. /dev/random becomes readable once it has. */
static int wait_for_entropy(void) {
    static _Atomic int is_ready;
    if (is_ready)
        return 0;
    struct pollfd device = {open("/dev/random", O_RDONLY | O_CLOEXEC), POLLIN, 0};
    if (device.fd < 0)
        return -1;
    int status = TEMP_FAILURE_RETRY(poll(&device, 1, -1));
    close(device.fd);
    is_ready = status > 0;
    return is_ready ? 0 : -1;
}

/* It cannot report failure, and must not return bytes that could be guessed. */
static void shim_arc4random_buf(void *buffer, size_t size) {
    int saved = errno;
    if (fill(-1, buffer, size) != 0) {
        int fd = errno == ENOSYS && wait_for_entropy() == 0 ? open("/dev/urandom", O_RDONLY | O_CLOEXEC) : -1;
        if (fd < 0 || fill(fd, buffer, size) != 0)
            abort();
        close(fd);
    }
    errno = saved;
}
EXPORT(arc4random_buf);

static uint32_t shim_arc4random(void) {
    uint32_t value;
    shim_arc4random_buf(&value, sizeof value);
    return value;
}
EXPORT(arc4random);

static uint32_t shim_arc4random_uniform(uint32_t bound) {
    if (bound < 2)
        return 0;
    /* Draws from the last, partial run of `bound` values would favour the small results. */
    uint64_t whole_runs = (UINT64_C(1) << 32) / bound * bound;
    for (;;) {
        uint32_t value = shim_arc4random();
        if (value < whole_runs)
            return value % bound;
    }
}
EXPORT(arc4random_uniform);
