/* Waits whose deadline is on a clock of the caller's choice. SPDX-License-Identifier: MIT-0
 *
 * An old glibc waits by one fixed clock, so the deadline is moved to that one. Setting the system's time meanwhile
 * cannot end a wait early, since it starts again; setting it back makes the wait longer.
 */
#include "shim.h"

#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#define SECOND 1000000000L

static int is_usable(clockid_t clock) { return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC; }

static __int128 nanoseconds(struct timespec time) { return (__int128)time.tv_sec * SECOND + time.tv_nsec; }

static struct timespec now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time;
}

static int has_passed(clockid_t clock, const struct timespec *deadline) {
    return nanoseconds(now(clock)) >= nanoseconds(*deadline);
}

/* Returns the same moment on the clock `to`. A malformed deadline stays so, for the wait itself to judge. */
static struct timespec moved(const struct timespec *deadline, clockid_t from, clockid_t to) {
    if (from == to || deadline->tv_nsec < 0 || deadline->tv_nsec >= SECOND)
        return *deadline;
    __int128 left = nanoseconds(*deadline) - nanoseconds(now(from));
    __int128 moment = nanoseconds(now(to)) + (left > 0 ? left : 0);
    if (moment > INT64_MAX) /* The kernel counts no further. */
        moment = INT64_MAX;
    return (struct timespec){(int64_t)moment / SECOND, (int64_t)moment % SECOND};
}

/* Defines a function that returns an error number, over its twin that waits by the system's time. */
#define CLOCK_WAIT(name, Object, timed_wait) \
    static int shim_##name(Object *, clockid_t, const struct timespec *); \
    IF_PRESENT(name); \
    static int shim_##name(Object *object, clockid_t clock, const struct timespec *deadline) { \
        if (real_##name) \
            return real_##name(object, clock, deadline); \
        if (!is_usable(clock)) \
            return EINVAL; \
        for (;;) { \
            struct timespec limit = moved(deadline, clock, CLOCK_REALTIME); \
            int error = timed_wait(object, &limit); \
            if (error != ETIMEDOUT || has_passed(clock, deadline)) \
                return error; \
        } \
    } \
    EXPORT_RENAMED(name)

CLOCK_WAIT(pthread_mutex_clocklock, pthread_mutex_t, pthread_mutex_timedlock);
CLOCK_WAIT(pthread_rwlock_clockrdlock, pthread_rwlock_t, pthread_rwlock_timedrdlock);
CLOCK_WAIT(pthread_rwlock_clockwrlock, pthread_rwlock_t, pthread_rwlock_timedwrlock);

static int shim_sem_clockwait(sem_t *, clockid_t, const struct timespec *);
IF_PRESENT(sem_clockwait);
static int shim_sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline) {
    if (real_sem_clockwait)
        return real_sem_clockwait(semaphore, clock, deadline);
    if (!is_usable(clock) || deadline->tv_nsec < 0 || deadline->tv_nsec >= SECOND)
        return fail(EINVAL);
    for (;;) {
        struct timespec limit = moved(deadline, clock, CLOCK_REALTIME);
        int status = sem_timedwait(semaphore, &limit);
        if (status == 0 || errno != ETIMEDOUT || has_passed(clock, deadline))
            return status;
    }
}
EXPORT_RENAMED(sem_clockwait);

static int shim_pthread_clockjoin_np(pthread_t, void **, clockid_t, const struct timespec *);
IF_PRESENT(pthread_clockjoin_np);
static int shim_pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock, const struct timespec *deadline) {
    if (real_pthread_clockjoin_np)
        return real_pthread_clockjoin_np(thread, result, clock, deadline);
    if (!is_usable(clock))
        return EINVAL;
    if (!deadline)
        return pthread_join(thread, result);
    for (;;) {
        struct timespec limit = moved(deadline, clock, CLOCK_REALTIME);
        int error = pthread_timedjoin_np(thread, result, &limit);
        if (error != ETIMEDOUT || has_passed(clock, deadline))
            return error;
    }
}
EXPORT_RENAMED(pthread_clockjoin_np);

/* A condition variable remembers its clock in a bit that no function reads, and that has moved between releases. It is
 * the one in which two new variables differ when only their clocks do. */
static clockid_t clock_of(const pthread_cond_t *condition) {
    pthread_cond_t plain = PTHREAD_COND_INITIALIZER, monotonic = PTHREAD_COND_INITIALIZER;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_cond_init(&plain, &attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&monotonic, &attributes);
    for (size_t at = 0; at < sizeof plain; at++) {
        char bit = plain.__size[at] ^ monotonic.__size[at];
        if (bit)
            return __atomic_load_n(&condition->__size[at], __ATOMIC_RELAXED) & bit ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    }
    return CLOCK_REALTIME;
}

static int shim_pthread_cond_clockwait(pthread_cond_t *, pthread_mutex_t *, clockid_t, const struct timespec *);
IF_PRESENT(pthread_cond_clockwait);
static int shim_pthread_cond_clockwait(
    pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock, const struct timespec *deadline
) {
    if (real_pthread_cond_clockwait)
        return real_pthread_cond_clockwait(condition, mutex, clock, deadline);
    if (!is_usable(clock))
        return EINVAL;
    struct timespec limit = moved(deadline, clock, clock_of(condition));
    int error = pthread_cond_timedwait(condition, mutex, &limit);
    /* To wait again could miss a signal. Callers must expect to be woken for nothing. */
    return error == ETIMEDOUT && !has_passed(clock, deadline) ? 0 : error;
}
EXPORT_RENAMED(pthread_cond_clockwait);
