/* Files and descriptors. SPDX-License-Identifier: MIT-0 */
#include "shim.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

/* Before 2.33, the headers turned these calls into ones that say which layout of the structure the caller has. */
#ifdef __x86_64__
#define STAT_LAYOUT 1
#else
#define STAT_LAYOUT 0
#endif
#define MKNOD_LAYOUT 0

int __xstat(int, const char *, struct stat *);
int __lxstat(int, const char *, struct stat *);
int __fxstat(int, int, struct stat *);
int __fxstatat(int, int, const char *, struct stat *, int);
int __xmknodat(int, int, const char *, mode_t, dev_t *);

static int shim_stat(const char *path, struct stat *status) { return __xstat(STAT_LAYOUT, path, status); }
EXPORT(stat);
EXPORT_AS(shim_stat, stat64);

static int shim_lstat(const char *path, struct stat *status) { return __lxstat(STAT_LAYOUT, path, status); }
EXPORT(lstat);
EXPORT_AS(shim_lstat, lstat64);

static int shim_fstat(int fd, struct stat *status) { return __fxstat(STAT_LAYOUT, fd, status); }
EXPORT(fstat);
EXPORT_AS(shim_fstat, fstat64);

static int shim_fstatat(int folder, const char *path, struct stat *status, int flags) {
    return __fxstatat(STAT_LAYOUT, folder, path, status, flags);
}
EXPORT(fstatat);
EXPORT_AS(shim_fstatat, fstatat64);

static int shim_mknodat(int folder, const char *path, mode_t mode, dev_t device) {
    return __xmknodat(MKNOD_LAYOUT, folder, path, mode, &device);
}
EXPORT(mknodat);

static int shim_mknod(const char *path, mode_t mode, dev_t device) {
    return shim_mknodat(AT_FDCWD, path, mode, device);
}
EXPORT(mknod);

static struct statx_timestamp timestamp(struct timespec time) {
    return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

/* On a kernel without the call, callers still get the fields that `stat` has. */
static int shim_statx(int folder, const char *path, int flags, unsigned mask, struct statx *result) {
    long status = syscall(SYS_statx, folder, path, flags, mask, result);
    if (status == 0 || errno != ENOSYS)
        return status;
    if (flags & ~(AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_SYMLINK_NOFOLLOW))
        return fail(EINVAL);
    struct stat basic;
    if (shim_fstatat(folder, path, &basic, flags) != 0)
        return -1;
    *result = (struct statx){
        .stx_mask = STATX_BASIC_STATS,
        .stx_ino = basic.st_ino,
        .stx_mode = basic.st_mode,
        .stx_nlink = basic.st_nlink,
        .stx_uid = basic.st_uid,
        .stx_gid = basic.st_gid,
        .stx_size = basic.st_size,
        .stx_blocks = basic.st_blocks,
        .stx_blksize = basic.st_blksize,
        .stx_atime = timestamp(basic.st_atim),
        .stx_mtime = timestamp(basic.st_mtim),
        .stx_ctime = timestamp(basic.st_ctim),
        .stx_dev_major = major(basic.st_dev),
        .stx_dev_minor = minor(basic.st_dev),
        .stx_rdev_major = major(basic.st_rdev),
        .stx_rdev_minor = minor(basic.st_rdev),
    };
    return 0;
}
EXPORT(statx);

/* A kernel without the call is treated as one that does not know the flags. */
static int shim_renameat2(int old_folder, const char *old, int new_folder, const char *new, unsigned flags) {
    if (!flags)
        return renameat(old_folder, old, new_folder, new);
    long status = syscall(SYS_renameat2, old_folder, old, new_folder, new, flags);
    return status != 0 && errno == ENOSYS ? fail(EINVAL) : status;
}
EXPORT(renameat2);

static ssize_t shim_getdents64(int fd, void *buffer, size_t size) {
    return syscall(SYS_getdents64, fd, buffer, size < INT_MAX ? size : INT_MAX);
}
EXPORT(getdents64);

/* The kernel takes the offset in two halves, of which a 64-bit one uses the first. */
static ssize_t shim_preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags) {
    long size = syscall(SYS_preadv2, fd, parts, count, offset, 0L, flags);
    if (size >= 0 || errno != ENOSYS)
        return size;
    if (flags)
        return fail(ENOTSUP);
    return offset == -1 ? readv(fd, parts, count) : preadv(fd, parts, count, offset);
}
EXPORT(preadv2);
EXPORT_AS(shim_preadv2, preadv64v2);

static ssize_t shim_pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags) {
    long size = syscall(SYS_pwritev2, fd, parts, count, offset, 0L, flags);
    if (size >= 0 || errno != ENOSYS)
        return size;
    if (flags)
        return fail(ENOTSUP);
    return offset == -1 ? writev(fd, parts, count) : pwritev(fd, parts, count, offset);
}
EXPORT(pwritev2);
EXPORT_AS(shim_pwritev2, pwritev64v2);

/* Closes the descriptors from `first` on that /proc lists. It may run between fork and exec, so it allocates nothing. */
static int close_listed(int first) {
    close(first); /* So that there is a descriptor to spare. */
    int listing = open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
    if (listing < 0)
        return -1;
    _Alignas(struct dirent64) char buffer[1024];
    ssize_t size;
    while ((size = shim_getdents64(listing, buffer, sizeof buffer)) > 0) {
        for (char *next = buffer; next < buffer + size; next += ((struct dirent64 *)next)->d_reclen) {
            const char *digit = ((struct dirent64 *)next)->d_name;
            int fd = 0;
            for (; *digit >= '0' && *digit <= '9'; digit++)
                fd = fd * 10 + (*digit - '0');
            if (!*digit && fd >= first && fd != listing)
                close(fd);
        }
    }
    close(listing);
    return size;
}

/* It cannot report failure, and a descriptor that stays open may be a leak to another program. */
static void shim_closefrom(int first) {
    if (first < 0)
        first = 0;
    if (syscall(SYS_close_range, first, ~0U, 0) != 0 && close_listed(first) != 0)
        abort();
}
EXPORT(closefrom);
