/* The shim: newer glibc functions, written over what glibc 2.17 has. For x86-64 and aarch64.
 *
 * SPDX-License-Identifier: MIT-0
 *
 * scripts/update-shim compiles these files into ../shim.txt. Each function needs an entry in ../decided.py.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

/* Exports `function` as `name`, under a version that is not the default. The loader gives such a symbol only to a file
 * that asks for that version, so the shim answers no other library's calls, and `dlsym` does not see it. */
#define EXPORT_AS(function, name) \
    extern __typeof__(function) exported_##name __attribute__((alias(#function))); \
    __asm__(".symver exported_" #name ", " #name "@" SHIM_VERSION ", remove")
#define EXPORT(name) EXPORT_AS(shim_##name, name)

/* Exports a function under a name of the shim's own. Tools that judge a wheel by names alone then see no function of a
 * newer glibc, and the shim can ask for the real one without finding a program's stub for its own. */
#define EXPORT_RENAMED(name) EXPORT_AS(shim_##name, truewheel_##name)

/* Declares `real_NAME` as the running glibc's own function, or null if it has none. */
#define IF_PRESENT(name) extern __typeof__(shim_##name) real_##name __asm__(#name) __attribute__((weak))

static inline int fail(int error) {
    errno = error;
    return -1;
}
