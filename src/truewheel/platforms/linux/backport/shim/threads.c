/* The destructors of thread-local variables, and what a process knows of its threads.
 *
 * SPDX-License-Identifier: MIT-0
 */
#include "shim.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

/* Code that finds this set skips its locks. Zero is always safe. */
static char shim___libc_single_threaded;
EXPORT(__libc_single_threaded);

int __cxa_atexit(void (*)(void *), void *, void *);

struct destructor {
    void (*function)(void *);
    void *object;
    struct destructor *next;
};

static pthread_key_t pending; /* Each thread's destructors, the latest first. */

/* A destructor may register others, so the list is read anew each time. */
static void run_pending(void *unused) {
    (void)unused;
    for (struct destructor *first; (first = pthread_getspecific(pending)); free(first)) {
        pthread_setspecific(pending, first->next);
        first->function(first->object);
    }
}

static void at_thread_exit(void *list) {
    pthread_setspecific(pending, list);
    run_pending(NULL);
}

/* `exit` runs no key's destructor, and must run those of the thread that calls it. */
static void prepare(void) {
    if (pthread_key_create(&pending, at_thread_exit) != 0)
        abort();
    __cxa_atexit(run_pending, NULL, NULL);
}

/* The destructor's library must outlive the thread, whoever closes it meanwhile. */
static void keep_loaded(void *address) {
    static void *_Atomic latest;
    Dl_info found;
    if (address != latest && dladdr(address, &found) && !dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        dlerror(); /* It is the program, which stays. */
    latest = address;
}

static int shim___cxa_thread_atexit_impl(void (*)(void *), void *, void *);
IF_PRESENT(__cxa_thread_atexit_impl);
static int shim___cxa_thread_atexit_impl(void (*function)(void *), void *object, void *library) {
    if (real___cxa_thread_atexit_impl)
        return real___cxa_thread_atexit_impl(function, object, library);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    keep_loaded(library);
    struct destructor *added = malloc(sizeof *added);
    if (!added)
        abort();
    *added = (struct destructor){function, object, pthread_getspecific(pending)};
    /* Once more, so that the main thread's come before the static variables that were made up to now. */
    if (syscall(SYS_gettid) == getpid())
        __cxa_atexit(run_pending, NULL, NULL);
    return pthread_setspecific(pending, added);
}
EXPORT_RENAMED(__cxa_thread_atexit_impl);

/* What MINSIGSTKSZ and SIGSTKSZ were while they were constants. */
#ifdef __x86_64__
enum { LEAST_SIGNAL_STACK = 2048, USUAL_SIGNAL_STACK = 8192 };
#else
enum { LEAST_SIGNAL_STACK = 5120, USUAL_SIGNAL_STACK = 16384 };
#endif

/* From 2.34 on, those two macros call sysconf, to which an older glibc answers -1. */
static long shim_sysconf(int name) {
    int saved = errno;
    long value = sysconf(name);
    if (value != -1 || (name != _SC_MINSIGSTKSZ && name != _SC_SIGSTKSZ))
        return value;
    long least = getauxval(AT_MINSIGSTKSZ);
    errno = saved;
    if (least < LEAST_SIGNAL_STACK)
        least = LEAST_SIGNAL_STACK;
    if (name == _SC_MINSIGSTKSZ)
        return least;
    return 4 * least > USUAL_SIGNAL_STACK ? 4 * least : USUAL_SIGNAL_STACK;
}
EXPORT(sysconf);
