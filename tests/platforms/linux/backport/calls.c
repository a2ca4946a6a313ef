/* Calls each function that a backport replaces, and prints what a caller can see. With an argument, it first makes the
 * kernel deny the newer system calls. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <inttypes.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <locale.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <resolv.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#define SHOW(call) do { errno = 0; long value = (long)(call); printf("%s = %ld, errno %d\n", #call, value, value < 0 ? errno : 0); } while (0)
#define REAL(call) do { errno = 0; double value = (call); printf("%s = %.6g, errno %d\n", #call, isnan(value) ? NAN : value, errno); } while (0)
#define DIES(call) do { fflush(stdout); int status; if (!fork()) { close(2); call; _exit(0); } wait(&status); printf("%s: signal %d\n", #call, WIFSIGNALED(status) ? WTERMSIG(status) : 0); } while (0)
#define COUNT(array) (sizeof(array) / sizeof *(array))

size_t __strlcpy_chk(char *, const char *, size_t, size_t), __strlcat_chk(char *, const char *, size_t, size_t);
size_t __wcslcpy_chk(wchar_t *, const wchar_t *, size_t, size_t), __wcslcat_chk(wchar_t *, const wchar_t *, size_t, size_t);
void __explicit_bzero_chk(void *, size_t, size_t);
int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);
__int128 __divmodti4(__int128, __int128, __int128 *);
extern void *__dso_handle;

static void deny_new_system_calls(void) {
    int denied[] = {SYS_statx, SYS_renameat2, SYS_preadv2, SYS_pwritev2, SYS_close_range, SYS_getrandom, SYS_mlock2, SYS_memfd_create};
    for (size_t i = 0; i < COUNT(denied); i++) {
        struct sock_filter code[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, denied[i], 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}))
            exit(3);
    }
}

static void files(void) {
    struct stat s;
    struct stat64 w;
    struct statx x;
    int fd = open("file", O_RDWR | O_CREAT, 0640);
    SHOW(write(fd, "0123456789", 10));
    SHOW(symlink("file", "link"));
    SHOW(futimens(fd, (struct timespec[]){{1, 2}, {3, 4}}));
    SHOW(stat("link", &s) || s.st_size != 10 || s.st_mode != (S_IFREG | 0640) || s.st_mtim.tv_nsec != 4);
    SHOW(stat64("link", &w) ? -1 : w.st_size);
    SHOW(lstat("link", &s) ? -1 : s.st_size);
    SHOW(lstat64("link", &w) ? -1 : S_ISLNK(w.st_mode));
    SHOW(fstat(fd, &s) ? -1 : s.st_atim.tv_sec);
    SHOW(fstat64(fd, &w) ? -1 : (long)w.st_nlink);
    SHOW(fstatat(AT_FDCWD, "link", &s, AT_SYMLINK_NOFOLLOW) ? -1 : s.st_size);
    SHOW(fstatat64(fd, "", &w, AT_EMPTY_PATH) ? -1 : w.st_size);
    SHOW(stat("absent", &s));
    SHOW(stat("file/below", &s));
    SHOW(lstat("", &s));
    SHOW(fstat(-1, &s));
    SHOW(fstat(AT_FDCWD, &s));
    SHOW(fstatat(AT_FDCWD, "file", &s, 1 << 30));
    SHOW(mknod("pipe", S_IFIFO | 0600, 0) || stat("pipe", &s) ? -1 : S_ISFIFO(s.st_mode));
    SHOW(mknod("pipe", S_IFIFO | 0600, 0));
    SHOW(mknodat(AT_FDCWD, "huge", S_IFCHR, 1UL << 40));
    SHOW(statx(AT_FDCWD, "link", 0, STATX_BASIC_STATS, &x));
    printf("%llu %o %u %lld %u %d\n", x.stx_size, x.stx_mode, x.stx_nlink, x.stx_mtime.tv_sec, x.stx_atime.tv_nsec, x.stx_ino == w.st_ino);
    SHOW(statx(AT_FDCWD, "/dev/null", 0, STATX_BASIC_STATS, &x) ? -1 : x.stx_rdev_major * 100L + x.stx_rdev_minor);
    SHOW(statx(AT_FDCWD, "link", AT_SYMLINK_NOFOLLOW, STATX_SIZE, &x) ? -1 : (long)x.stx_size);
    SHOW(statx(AT_FDCWD, "absent", 0, STATX_SIZE, &x));
    SHOW(statx(AT_FDCWD, "file", AT_STATX_FORCE_SYNC, STATX_SIZE, &x));
    SHOW(statx(AT_FDCWD, "file", AT_STATX_DONT_SYNC, STATX_SIZE, &x));
    SHOW(renameat2(AT_FDCWD, "pipe", AT_FDCWD, "file", RENAME_NOREPLACE));
    SHOW(renameat2(AT_FDCWD, "pipe", AT_FDCWD, "fifo", 0));
    SHOW(renameat2(AT_FDCWD, "pipe", AT_FDCWD, "fifo", 0));

    char bytes[512] = "";
    struct iovec part = {bytes, 3};
    SHOW(preadv2(fd, &part, 1, 2, 0) + bytes[0]);
    SHOW(preadv64v2(fd, &part, 1, -1, 0));
    SHOW(preadv2(fd, &part, 1, 1L << 33, 0));
    SHOW(preadv2(fd, &part, 1, 0, 1 << 30));
    SHOW(pwritev2(fd, &part, 1, -1, 0) + lseek(fd, 0, SEEK_CUR));
    SHOW(pwritev64v2(fd, &part, 1, 20, 0) + lseek(fd, 0, SEEK_END));
    SHOW(pwritev2(-1, &part, 1, 0, 0));
    SHOW(pwritev2(fd, &part, 1, 0, 1 << 30));
    int copy = open("copy", O_RDWR | O_CREAT, 0600);
    SHOW(copy_file_range(fd, &(off64_t){4}, copy, NULL, 5, 0));
    SHOW(copy_file_range(fd, NULL, copy, NULL, 5, 1));
    SHOW(memfd_create("name", MFD_CLOEXEC) > 0 ? 1 : -1);
    SHOW(memfd_create("name", 1 << 20));
    SHOW(fcntl64(fd, F_GETFL) & O_ACCMODE);
    SHOW(getdents64(open(".", O_RDONLY), bytes, sizeof bytes));
    SHOW(getdents64(fd, bytes, sizeof bytes));
    SHOW(getdents64(open(".", O_RDONLY), bytes, 1));
    glob_t found;
    SHOW(glob("fi*", 0, NULL, &found) ? -1 : (long)found.gl_pathc);
    FTS64 *tree = fts64_open((char *[]){".", NULL}, FTS_PHYSICAL, NULL);
    int entries = 0;
    while (fts64_read(tree))
        entries++;
    SHOW(entries + fts64_close(tree));

    for (int i = 100; i < 400; i++)
        dup2(fd, i);
    SHOW(close_range(101, 100, 0));
    SHOW(close_range(100, 101, 0));
    closefrom(150);
    int left = 0;
    for (int i = 100; i < 400; i++)
        left += fcntl(i, F_GETFD) >= 0;
    SHOW(left);
    DIES(closefrom(-1); if (fcntl(1, F_GETFD) >= 0) abort());
}

static void system_calls(void) {
    unsigned cpu = -1;
    SHOW(gettid() == getpid());
    SHOW(tgkill(getpid(), gettid(), 0));
    SHOW(tgkill(-1, 1, 0));
    SHOW(getcpu(&cpu, NULL) || cpu > 100000);
    SHOW(execveat(AT_FDCWD, "absent", (char *[]){"x", NULL}, environ, 0));
    SHOW(epoll_pwait2(epoll_create(1), &(struct epoll_event){0}, 1, &(struct timespec){0, 1}, &(sigset_t){0}));
    SHOW(epoll_pwait2(-1, &(struct epoll_event){0}, 1, NULL, NULL));
    SHOW(mlock2(&cpu, 1, 0));
    SHOW(mlock2(&cpu, 1, 1 << 20));
    int process = pidfd_open(getpid(), 0);
    SHOW(process > 0);
    SHOW(pidfd_open(-1, 0));
    SHOW(pidfd_send_signal(process, 0, NULL, 0));
    SHOW(pidfd_getfd(process, 999, 0));
    /* Each has flags that no kernel knows, so that none changes anything. */
    SHOW(fsopen("none", -1));
    SHOW(fsconfig(-1, 0, NULL, NULL, 0));
    SHOW(fsmount(-1, -1, 0));
    SHOW(fspick(-1, "", -1));
    SHOW(open_tree(-1, "", -1));
    SHOW(move_mount(-1, "", -1, "", -1));
    SHOW(mount_setattr(-1, "", -1, NULL, 0));
    SHOW(sysconf(_SC_PAGESIZE) >= 4096);
    SHOW(sysconf(9999));
    stack_t stack = {malloc(SIGSTKSZ), 0, SIGSTKSZ};
    SHOW(stack.ss_sp && SIGSTKSZ >= sysconf(_SC_MINSIGSTKSZ) && sysconf(_SC_MINSIGSTKSZ) > 1000 ? sigaltstack(&stack, NULL) : -1);
}

static int set_bits(const unsigned char *bytes, int size) {
    int count = 0;
    while (size--)
        count += __builtin_popcount(bytes[size]);
    return count;
}

static void randomness(void) {
    static unsigned char bytes[1 << 16];
    SHOW(getrandom(bytes, 16, 0));
    SHOW(getrandom(bytes, 16, 1 << 20));
    SHOW(getentropy(bytes, 256) ? -1 : abs(set_bits(bytes, 256) - 1024) < 200);
    SHOW(getentropy(bytes, 257));
    SHOW(getentropy(bytes, 0));
    arc4random_buf(bytes, 0);
    arc4random_buf(bytes, sizeof bytes);
    SHOW(abs(set_bits(bytes, sizeof bytes) - (1 << 18)) < 4000);
    SHOW(arc4random() != arc4random() || arc4random() != arc4random());
    SHOW(arc4random_uniform(0) + arc4random_uniform(1));
    /* A plain remainder would put half of these in the first third. */
    int low = 0, seen = 0;
    for (int i = 0; i < 3000; i++) {
        low += arc4random_uniform(3U << 30) < 1U << 30;
        seen |= 1 << arc4random_uniform(5);
    }
    SHOW(abs(low - 1000) < 200);
    SHOW(seen);
}

static void strings(void) {
    const char *texts[] = {"", "a", "abc", "abcdefgh"};
    const wchar_t *wide_texts[] = {L"", L"a", L"abc", L"abcdefgh"};
    for (size_t room = 0; room < 7; room++)
        for (size_t i = 0; i < COUNT(texts); i++) {
            char to[4][9] = {"xyz\0....", "xyz\0....", "xyz\0....", "xyz\0...."};
            wchar_t wide[4][9] = {L"xyz\0....", L"xyz\0....", L"xyz\0....", L"xyz\0...."};
            printf("%zu ", strlcpy(to[0], texts[i], room));
            printf("%zu ", strlcat(to[1], texts[i], room));
            printf("%zu ", __strlcpy_chk(to[2], texts[i], room, 6));
            printf("%zu ", __strlcat_chk(to[3], texts[i], room, 6));
            printf("%zu ", wcslcpy(wide[0], wide_texts[i], room));
            printf("%zu ", wcslcat(wide[1], wide_texts[i], room));
            printf("%zu ", __wcslcpy_chk(wide[2], wide_texts[i], room, 6));
            printf("%zu ", __wcslcat_chk(wide[3], wide_texts[i], room, 6));
            for (int at = 0; at < 36; at++)
                printf("%c%c", to[at / 9][at % 9] ?: '0', wide[at / 9][at % 9] ?: '0');
            puts("");
        }
    char bytes[8] = "abcdefg";
    wchar_t wide[8] = L"";
    DIES(__strlcpy_chk(bytes, "a", 5, 4));
    DIES(__strlcat_chk(bytes, "a", 5, 4));
    DIES(__wcslcpy_chk(wide, L"a", 5, 4));
    DIES(__wcslcat_chk(wide, L"a", 5, 4));
    DIES(__explicit_bzero_chk(bytes, 5, 4));
    explicit_bzero(bytes + 1, 2);
    __explicit_bzero_chk(bytes + 4, 1, 1);
    SHOW(memcmp(bytes, "a\0\0d\0fg", 8));
    SHOW(__memcmpeq(bytes, "a", 2) * 2 + !__memcmpeq(bytes, "b", 1));
    volatile size_t half = 1UL << 32;
    SHOW(reallocarray(NULL, half, half) ? 0 : -1);
    SHOW(malloc_usable_size(reallocarray(strdup("a"), 100, 7)) >= 700);
    size_t before = mallinfo2().hblkhd;
    void *volatile large = malloc(64 << 20);
    SHOW((mallinfo2().hblkhd - before) >> 20);
    free(large);

    int number = 0;
    unsigned char packed[64];
    SHOW(strtol("-0x1f", NULL, 0) + strtoul("017", NULL, 0) + strtoimax("101", NULL, 2) + wcstol(L"z", NULL, 36));
    SHOW(strtoll("-99999999999999999999", NULL, 10));
    SHOW(strtoll_l("12", NULL, 10, newlocale(LC_ALL_MASK, "C", NULL)));
    SHOW(sscanf("0x10 a", "%i %1s", &number, bytes) + number);
    SHOW(dn_comp("a.example", packed, sizeof packed, NULL, NULL) + dn_skipname(packed, packed + sizeof packed));
}

static unsigned next(void) {
    static uint64_t state = 1;
    return (state = state * 6364136223846793005 + 1442695040888963407) >> 33;
}

/* It flushes after each step, since the two glibcs' buffers are not the same size. */
static void memory_streams(void) {
    const char *modes[] = {"r", "rb", "r+", "w", "w+", "wb+", "a", "a+"};
    for (int round = 0; round < 400; round++) {
        char buffer[13] = "abc\0efghijkl", bytes[16] = "";
        const char *mode = modes[round % COUNT(modes)];
        size_t capacity = next() % 12;
        if (round % 3 == 0)
            buffer[3] = 'd';
        FILE *file = fmemopen(round % 7 || mode[0] == 'r' ? buffer : NULL, capacity ?: mode[0] != 'r', mode);
        printf("%s %zu:", mode, capacity);
        setbuf(file, NULL);
        for (int step = 0; step < 6; step++) {
            unsigned action = next() % 3, amount = next() % 7;
            if (action == 0 && (mode[0] == 'r' || strchr(mode, '+')))
                printf(" read %zu", fread(bytes, 1, amount, file));
            if (action == 1 && (mode[0] != 'r' || strchr(mode, '+')))
                printf(" wrote %zu", fwrite("XY\0ZWV", 1, amount, file));
            if (action == 2 && (round % 7 || mode[0] == 'r'))
                printf(" sought %d", fseek(file, (long)amount - 3, next() % 3));
            clearerr(file);
            fseek(file, 0, SEEK_CUR);
            printf(" at %ld", ftell(file));
        }
        fclose(file);
        for (int at = 0; at < 12; at++)
            printf(" %c%c", buffer[at] ?: '0', bytes[at] ?: '0');
        puts("");
    }
    SHOW(fmemopen((char[1]){0}, -1, "r") ? 0 : -1);
    SHOW(fmemopen(NULL, 1, "?") ? 0 : -1);
}

static void numbers(void) {
    union { unsigned __int128 bits; float f; double d; long double l; _Float128 q; } value;
    for (int round = 0; round < 300; round++) {
        /* Mostly ones, so that NaNs and infinities are common. */
        unsigned __int128 ones = ~(unsigned __int128)0;
        int widths[] = {32, 64, 80, 128}, fractions[] = {23, 52, 63, 112}, kind = round % 4;
        value.bits = ones << fractions[kind];
        for (int flips = next() % 3; flips--;)
            value.bits ^= (unsigned __int128)1 << (next() % 2 ? fractions[kind] - 2 + next() % 4 : next() % widths[kind]);
        printf("%d%d%d", !!__issignalingf(value.f), !!__issignaling(value.d), !!__issignalingl(value.l));
#ifdef __x86_64__
        printf("%d", !!__issignalingf128(value.q));
#endif
        __int128 operands[2], remainder;
        for (int i = 0; i < 2; i++)
            operands[i] = (__int128)((unsigned __int128)next() << 97 ^ (unsigned __int128)next() << 50 ^ next()) >> next() % 128;
        __int128 quotient = __divmodti4(round ? operands[0] : (__int128)(ones << 127), operands[1] ?: 3, &remainder);
        printf(" %lx %lx %lx %lx\n", (long)(quotient >> 64), (long)quotient, (long)(remainder >> 64), (long)remainder);
    }
    volatile double inputs[] = {0, -1, 0.5, 3, 1000, -2000, INFINITY, NAN};
    for (size_t i = 0; i < COUNT(inputs); i++) {
        double x = inputs[i];
        REAL(exp(x)); REAL(exp2(x * 2)); REAL(exp10(x)); REAL(log(x)); REAL(log2(x)); REAL(pow(x, 0)); REAL(pow(x, -0.5));
        REAL(hypot(x * 1e305, 1e308)); REAL(fmod(7, x)); REAL(fmod(x, 2)); REAL(lgamma(x) * signgam);
        REAL(expf(x)); REAL(exp2f(x)); REAL(exp10f(x)); REAL(logf(x)); REAL(log2f(x)); REAL(powf(x, x));
        REAL(hypotf(x, 4)); REAL(fmodf(7, x)); REAL(sinf64(x));
    }
}

static struct timespec in(clockid_t clock, long milliseconds) {
    struct timespec time;
    clock_gettime(clock, &time);
    long long total = time.tv_sec * 1000000000LL + time.tv_nsec + milliseconds * 1000000;
    return (struct timespec){total / 1000000000, total % 1000000000};
}

static int has_passed(clockid_t clock, struct timespec deadline) {
    struct timespec now = in(clock, 0);
    return now.tv_sec > deadline.tv_sec || (now.tv_sec == deadline.tv_sec && now.tv_nsec >= deadline.tv_nsec);
}

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t conditions[2];
static sem_t ready, may_end, empty;
static int is_signalled;

static void *hold(void *result) {
    pthread_mutex_lock(&held);
    pthread_rwlock_wrlock(&written);
    sem_post(&ready);
    sem_wait(&may_end);
    usleep(20000);
    pthread_mutex_lock(&guard);
    is_signalled = 1;
    pthread_cond_broadcast(&conditions[1]);
    pthread_mutex_unlock(&guard);
    pthread_rwlock_unlock(&written);
    pthread_mutex_unlock(&held);
    sem_post(&empty);
    return result;
}

/* A wait on the wrong clock would last for decades, or return at once again and again. */
static int wait_for_condition(int which, clockid_t clock, const struct timespec *deadline) {
    int error = 0;
    for (int wakes = 0; !error && !is_signalled; wakes++)
        error = wakes > 50 ? -1 : pthread_cond_clockwait(&conditions[which], &guard, clock, deadline);
    return error;
}

static void waits(void) {
    pthread_t thread;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_cond_init(&conditions[0], &attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&conditions[1], &attributes);
    sem_init(&ready, 0, 0), sem_init(&may_end, 0, 0), sem_init(&empty, 0, 0);
    pthread_create(&thread, NULL, hold, (void *)7);
    SHOW(__libc_single_threaded);
    sem_wait(&ready);
    pthread_mutex_lock(&guard);
    clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_PROCESS_CPUTIME_ID};
    void *result = NULL;
    for (size_t i = 0; i < COUNT(clocks); i++)
        for (int kind = 0; kind < 4; kind++) {
            clockid_t clock = clocks[i];
            struct timespec others[] = {{0, 0}, {0, 0}, {-5, 0}, {0, 1000000000}}, deadline;
#define WAIT(call) deadline = kind ? others[kind] : in(clock, 5); SHOW(call); SHOW(kind || i == 2 || has_passed(clock, deadline))
            WAIT(pthread_mutex_clocklock(&held, clock, &deadline));
            WAIT(pthread_rwlock_clockrdlock(&written, clock, &deadline));
            WAIT(pthread_rwlock_clockwrlock(&written, clock, &deadline));
            WAIT(sem_clockwait(&empty, clock, &deadline));
            WAIT(wait_for_condition(0, clock, &deadline));
            WAIT(wait_for_condition(1, clock, &deadline));
            if (kind < 3) { /* The real one never returns from a malformed deadline. */
                WAIT(pthread_clockjoin_np(thread, &result, clock, &deadline));
            }
        }
    struct timespec never = {INT64_MAX, 0};
    sem_post(&may_end);
    SHOW(wait_for_condition(1, CLOCK_REALTIME, &never));
    pthread_mutex_unlock(&guard);
    SHOW(pthread_rwlock_clockwrlock(&written, CLOCK_MONOTONIC, &never));
    SHOW(pthread_rwlock_clockrdlock(&written, CLOCK_MONOTONIC, &never));
    SHOW(pthread_mutex_clocklock(&held, CLOCK_MONOTONIC, &never));
    SHOW(sem_clockwait(&empty, CLOCK_MONOTONIC, &never));
    SHOW(pthread_kill(pthread_self(), 0));
    SHOW(pthread_clockjoin_np(thread, &result, CLOCK_MONOTONIC, NULL) + (long)result);
}

static void say(void *text) { puts(text); }

static void say_and_register(void *text) {
    say(text);
    __cxa_thread_atexit_impl(say, "registered by a destructor", &__dso_handle);
}

static void *register_destructors(void *unused) {
    SHOW(__cxa_thread_atexit_impl(say, "registered first", &__dso_handle));
    SHOW(__cxa_thread_atexit_impl(say_and_register, "registered second", &__dso_handle));
    return unused;
}

static void objects(void) {
    struct dl_find_object found;
    void *addresses[] = {objects, dlsym(RTLD_NEXT, "qsort"), &is_signalled};
    for (size_t i = 0; i < COUNT(addresses); i++) {
        Dl_info file;
        struct link_map *map;
        dladdr1(addresses[i], &file, (void **)&map, RTLD_DL_LINKMAP);
        SHOW(_dl_find_object(addresses[i], &found));
        SHOW(found.dlfo_link_map == map && found.dlfo_map_start <= addresses[i] && addresses[i] < found.dlfo_map_end);
        SHOW(found.dlfo_flags + *(char *)found.dlfo_eh_frame);
    }
    SHOW(_dl_find_object(&found, &found));
    SHOW(_dl_find_object(NULL, &found));
}

static void before(int count, char **words, char **variables) { printf("preinit %d\n", variables == words + count + 1); }
__attribute__((section(".preinit_array"), used)) static void (*early)(int, char **, char **) = before;
__attribute__((constructor(200))) static void second(void) { puts("second constructor"); }
__attribute__((constructor(101))) static void first(int count, char **words, char **variables) {
    printf("first constructor %d %d\n", !words[count], variables == environ);
}
__attribute__((destructor)) static void last(void) { puts("destructor"); }
static void at_exit(void) { puts("at exit"); }

int main(int count, char **words) {
    char folder[] = "scratch-XXXXXX";
    setvbuf(stdout, NULL, _IOLBF, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    alarm(120);
    if (count > 1)
        deny_new_system_calls();
    if (chdir(mkdtemp(folder)))
        return 2;
    files(), system_calls(), randomness(), strings(), memory_streams(), numbers(), waits(), objects();
    pthread_t thread;
    pthread_create(&thread, NULL, register_destructors, NULL);
    pthread_join(thread, NULL);
    atexit(at_exit);
    register_destructors(NULL);
    return 0;
}
