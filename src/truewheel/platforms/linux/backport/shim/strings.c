/* Strings and memory. SPDX-License-Identifier: MIT-0 */
#include "shim.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

_Noreturn void __chk_fail(void);

/* Defines a bounded copy and a bounded append, and the twins that _FORTIFY_SOURCE calls with the buffer's real size. */
#define BOUNDED(copy, append, Char, length, bounded_length) \
    static size_t shim_##copy(Char *to, const Char *from, size_t room) { \
        size_t size = length(from); \
        if (room) { \
            size_t kept = size < room ? size : room - 1; \
            memcpy(to, from, kept * sizeof(Char)); \
            to[kept] = 0; \
        } \
        return size; \
    } \
    static size_t shim_##append(Char *to, const Char *from, size_t room) { \
        size_t used = room ? bounded_length(to, room) : 0; \
        return used + shim_##copy(to + used, from, room - used); \
    } \
    static size_t shim___##copy##_chk(Char *to, const Char *from, size_t room, size_t real_room) { \
        if (room > real_room) \
            __chk_fail(); \
        return shim_##copy(to, from, room); \
    } \
    static size_t shim___##append##_chk(Char *to, const Char *from, size_t room, size_t real_room) { \
        if (room > real_room) \
            __chk_fail(); \
        return shim_##append(to, from, room); \
    } \
    EXPORT(copy); \
    EXPORT(append); \
    EXPORT(__##copy##_chk); \
    EXPORT(__##append##_chk)

BOUNDED(strlcpy, strlcat, char, strlen, strnlen);
BOUNDED(wcslcpy, wcslcat, wchar_t, wcslen, wcsnlen);

/* The caller's compiler cannot see into another library, so it cannot drop the stores. */
static void shim_explicit_bzero(void *buffer, size_t size) { memset(buffer, 0, size); }
EXPORT(explicit_bzero);

static void shim___explicit_bzero_chk(void *buffer, size_t size, size_t real_size) {
    if (size > real_size)
        __chk_fail();
    memset(buffer, 0, size);
}
EXPORT(__explicit_bzero_chk);

static void *shim_reallocarray(void *old, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total)) {
        errno = ENOMEM;
        return NULL;
    }
    return realloc(old, total);
}
EXPORT(reallocarray);

static struct mallinfo2 shim_mallinfo2(void);
IF_PRESENT(mallinfo2);
static struct mallinfo2 shim_mallinfo2(void) {
    if (real_mallinfo2)
        return real_mallinfo2();
    struct mallinfo old = mallinfo();
    return (struct mallinfo2){
        (unsigned)old.arena,   (unsigned)old.ordblks, (unsigned)old.smblks,   (unsigned)old.hblks,
        (unsigned)old.hblkhd,  (unsigned)old.usmblks, (unsigned)old.fsmblks,  (unsigned)old.uordblks,
        (unsigned)old.fordblks, (unsigned)old.keepcost,
    };
}
EXPORT_RENAMED(mallinfo2);
