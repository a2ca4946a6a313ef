"""What can be drawn for one binary: its tools, flags, code and mistakes. Traits combine freely outside their groups.

No trait says whether it works. Only the loaders do.
"""

from dataclasses import dataclass

GLIBC = ("glibc", "glibc-2.17")
X86_LINUX = (*GLIBC, "musl")
LINUX = (*X86_LINUX, "aarch64")
WINDOWS = ("windows",)
TARGETS = (*LINUX, *WINDOWS)

# Python imports an extension and opens a ctypes library. Native code links a library and opens a plugin.
SHARED = ("extension", "ctypes", "library", "plugin")
KINDS = (*SHARED, "program")
NAMED = ("ctypes", "library", "plugin")
LIBRARY, PLUGIN, EXTENSION, PROGRAM = ("library",), ("plugin",), ("extension",), ("program",)


@dataclass(frozen=True)
class Trait:
    name: str
    chance: float  # For each binary that it suits.
    targets: tuple = LINUX
    kinds: tuple = KINDS
    group: str = ""  # A binary has at most one trait of a group.
    code: str = ""  # C, at file scope.
    holds: str = ""  # A C expression that is evaluated on each call, and is true if all is well.
    cxx: str = ""  # C++ that defines `int PROBE()`, which returns true if all is well.
    cflags: str = ""
    ldflags: str = ""
    libraries: str = ""  # Left out by `underlinked`.
    requires: tuple = ()  # Other traits of the same binary.
    excludes: tuple = ()


_TOOLS = (
    Trait("clang", 0.15, TARGETS),
    Trait("gold", 0.12, LINUX, group="linker", ldflags="-fuse-ld=gold"),
    Trait("lld", 0.2, TARGETS, group="linker", ldflags="-fuse-ld=lld"),
    Trait("other-libc", 0.01, ("glibc", "musl"), SHARED, group="libc"),
    Trait("no-libc", 0.05, LINUX, SHARED, group="libc", ldflags="-nostdlib"),
    Trait("glibc-in-name-only", 0.03, ("musl",), SHARED, group="libc", ldflags="-nostdlib"),
)

_PAGES = "-Wl,-z,max-page-size=%d,-z,common-page-size=4096"
_FLAGS = (
    Trait("optimised", 0.3, TARGETS, cflags="-O2"),
    Trait("debug", 0.1, TARGETS, cflags="-g"),
    Trait("stripped", 0.1, TARGETS, ldflags="-s"),
    Trait("no-sections", 0.02),
    Trait("debug-file", 0.02),  # Its debug information is shipped beside it.
    Trait("patchelf", 0.05, kinds=SHARED),  # It got its run path after linking.
    Trait("gc-sections", 0.05, TARGETS, cflags="-ffunction-sections", ldflags="-Wl,--gc-sections"),
    Trait("no-plt", 0.05, cflags="-fno-plt"),
    Trait("stack-protector", 0.05, TARGETS, cflags="-fstack-protector-all", ldflags="-fstack-protector-all"),
    Trait("cet", 0.03, X86_LINUX, cflags="-fcf-protection"),
    Trait("branch-protection", 0.05, ("aarch64",), cflags="-mbranch-protection=standard"),
    Trait("bind-now", 0.1, ldflags="-Wl,-z,now,-z,relro"),
    Trait("as-needed", 0.15),
    Trait("symbolic", 0.04, kinds=SHARED, ldflags="-Wl,-Bsymbolic"),
    Trait("sysv-hash", 0.05, group="hash", ldflags="-Wl,--hash-style=sysv"),
    Trait("both-hashes", 0.05, group="hash", ldflags="-Wl,--hash-style=both"),
    Trait("no-build-id", 0.04, ldflags="-Wl,--build-id=none"),
    Trait("one-code-segment", 0.05, ldflags="-Wl,-z,noseparate-code", excludes=("gold",)),
    # Not for programs: QEMU maps those itself, and takes alignments that a kernel does not.
    Trait("4k-pages", 0.04, ("aarch64",), SHARED, "pages", ldflags=_PAGES % 4096),
    Trait("16k-pages", 0.02, LINUX, SHARED, "pages", ldflags=_PAGES % 16384),
    Trait("64k-pages", 0.03, X86_LINUX, group="pages", ldflags="-Wl,-z,max-page-size=65536"),
    Trait("relr", 0.02, X86_LINUX, ldflags="-Wl,-z,pack-relative-relocs", excludes=("gold", "lld")),
    Trait("lld-relr", 0.06, ldflags="-Wl,--pack-dyn-relocs=relr", requires=("lld",)),
    Trait("nodelete", 0.02, kinds=SHARED, ldflags="-Wl,-z,nodelete"),
    Trait("nodlopen", 0.004, kinds=SHARED, ldflags="-Wl,-z,nodlopen"),
    Trait("executable-stack", 0.01, ldflags="-Wl,-z,execstack"),
    Trait("no-pie", 0.15, kinds=PROGRAM, group="pie", ldflags="-no-pie"),
    Trait("static", 0.1, ("glibc", "musl", "aarch64"), PROGRAM, group="pie", ldflags="-static"),
    Trait("builders-loader", 0.03, X86_LINUX, PROGRAM, excludes=("static",)),
    Trait("not-executable", 0.03, kinds=PROGRAM),
    Trait("no-aslr", 0.05, WINDOWS, ldflags="-Wl,--disable-dynamicbase"),
    Trait("wide-file-alignment", 0.05, WINDOWS, ldflags="-Wl,--file-alignment=4096"),
)

# Without one of these, a binary's run path leads to each library that it needs: by $ORIGIN if both are installed.
_RUN_PATHS = (
    Trait("runpath", 0.4),
    Trait("no-run-path", 0.06, group="run path"),
    Trait("absolute-run-path", 0.04, group="run path"),
    Trait("origin-alone", 0.03, group="run path"),
    Trait("run-path-for-all-below", 0.15, group="run path"),
    Trait("braced-origin", 0.05),
    Trait("leftover-run-path", 0.06),
    Trait("lib-token", 0.015),
)

_NAMES = (
    Trait("numbered", 0.2, kinds=NAMED, group="name"),
    Trait("no-soname", 0.08, kinds=NAMED, group="name"),
    Trait("linked-by-path", 0.04, kinds=LIBRARY, group="name"),
    Trait("symlinks", 0.05, kinds=NAMED, group="name"),
    Trait("symlinks-as-copies", 0.03, kinds=NAMED, group="name"),
    Trait("symlinks-as-text", 0.015, kinds=NAMED, group="name"),
    Trait("symlinks-dropped", 0.02, kinds=LIBRARY, group="name"),
    Trait("named-like-zlib", 0.01, GLIBC, LIBRARY, group="name"),
    Trait("capitals", 0.15, WINDOWS, LIBRARY),
    Trait("long-name", 0.08, TARGETS, NAMED),
    Trait("bare-suffix", 0.15, TARGETS, EXTENSION, group="suffix"),
    Trait("suffix-of-3.10", 0.02, TARGETS, EXTENSION, group="suffix"),
    Trait("suffix-of-3.11", 0.03, LINUX, EXTENSION, group="suffix"),
    Trait("suffix-of-other-libc", 0.015, GLIBC, EXTENSION, group="suffix"),
    Trait("misnamed-init", 0.01, TARGETS, EXTENSION),
)

# Where a trait names two builds, users of the library were linked against the first, and the second is shipped.
_SYMBOLS = (
    Trait("versioned", 0.15, kinds=LIBRARY, group="versions"),
    Trait("newer-version-then-older", 0.02, kinds=LIBRARY, group="versions"),
    Trait("one-version-then-another", 0.02, kinds=LIBRARY, group="versions"),
    Trait("versioned-then-not", 0.02, kinds=LIBRARY, group="versions"),
    Trait("unversioned-then-versioned", 0.02, kinds=LIBRARY, group="versions"),
    Trait("more-symbols-then-fewer", 0.02, TARGETS, LIBRARY),
    Trait("by-ordinal", 0.1, WINDOWS, LIBRARY),
    Trait("forwards", 0.15, WINDOWS, LIBRARY, excludes=("by-ordinal",)),
    Trait("delay-loads", 0.4, WINDOWS, requires=("lld",)),
    Trait("reads-variables", 0.1),
    Trait("calls-past-its-needs", 0.08, kinds=SHARED),
    Trait("calls-back", 0.04, kinds=("library", "plugin")),
    Trait("links-its-host", 0.25, TARGETS, PLUGIN),
    Trait("underlinked", 0.08, kinds=SHARED),
    Trait("overlinked", 0.03, GLIBC, libraries="-l:libbz2.so.1.0 -l:libz.so.1"),
    Trait("weak", 0.04, code="int absent(void) __attribute__((weak));", holds="!absent"),
    Trait("forgotten-source", 0.008, kinds=SHARED, code="int forgotten(void);", holds="forgotten()"),
    Trait("forgotten-py-source", 0.008, kinds=SHARED, code="int PyramidLevels(void);", holds="PyramidLevels()"),
    Trait(
        "api-of-3.11",
        0.05,
        GLIBC,
        EXTENSION,
        code="void *PyType_GetName(void *); extern char PyLong_Type[];",
        holds="PyType_GetName(PyLong_Type)",
    ),
    Trait("links-libpython", 0.03, ("glibc",), EXTENSION, group="python"),
    Trait("built-for-3.14", 0.015, ("glibc",), EXTENSION, group="python"),
    Trait("links-python310", 0.02, WINDOWS, EXTENSION, group="python"),
    Trait("links-python3", 0.3, WINDOWS, EXTENSION, group="python"),
)

# Without one of these, a plugin is opened by its full path, or by its name if it is not in the wheel.
_OPENING = (
    Trait("opened-by-name", 0.3, LINUX, PLUGIN, group="opened"),
    Trait("opened-from-beside", 0.3, LINUX, PLUGIN, group="opened"),
    Trait("opened-with-its-folder", 0.5, WINDOWS, PLUGIN, group="opened"),
    Trait("found-from-beside", 0.3, WINDOWS, PLUGIN),  # By a path from its opener's own file, with flags or without.
    Trait("opened-with-winmode", 0.1, WINDOWS, ("ctypes",)),
)


def _calls(name, chance, declaration, holds, libraries="", targets=LINUX, kinds=KINDS):
    return Trait(name, chance, targets, kinds, code=declaration, holds=holds, libraries=libraries)


_SYSTEM = (
    _calls("strlen", 0.4, "__SIZE_TYPE__ strlen(const char *);", 'strlen("ab") == 2', targets=TARGETS),
    _calls(
        "memcpy", 0.1, "void *memcpy(void *, const void *, __SIZE_TYPE__); static char to[2];", 'memcpy(to, "a", 2)'
    ),
    _calls("cos", 0.06, "double cos(double);", "cos(0) == 1", "-lm"),
    _calls("exp", 0.04, "double exp(double);", "exp(0) == 1", "-lm"),
    _calls("hypot", 0.02, "double hypot(double, double);", "hypot(3, 4) == 5", "-lm"),
    _calls("shm_unlink", 0.05, "int shm_unlink(const char *);", 'shm_unlink("/no/such") < 0', "-lrt"),
    _calls(
        "sem_init", 0.04, "int sem_init(void *, int, int); static long sem[8];", "!sem_init(sem, 0, 1)", "-lpthread"
    ),
    _calls("stat", 0.05, "int stat(const char *, void *); static long status[32];", '!stat("/", status)'),
    _calls("dlerror", 0.03, "char *dlerror(void);", "(dlerror(), 1)", "-ldl"),
    _calls("login_tty", 0.015, "int login_tty(int);", "login_tty(-1) < 0", "-lutil"),
    _calls("getentropy", 0.02, "int getentropy(void *, long); static long e;", "!getentropy(&e, 1)", kinds=SHARED),
    _calls("gettid", 0.015, "int gettid(void);", "gettid() > 0", kinds=SHARED),
    _calls("arc4random", 0.01, "int arc4random_uniform(int);", "!arc4random_uniform(1)", kinds=SHARED),
    _calls(
        "strlcpy", 0.01, "long strlcpy(char *, char *, long); static char l[2];", 'strlcpy(l, "a", 2)', kinds=SHARED
    ),
    _calls("glibc-version", 0.01, "char *gnu_get_libc_version(void);", "gnu_get_libc_version()", kinds=SHARED),
    _calls("zlib", 0.04, "long compressBound(long);", "compressBound(1) > 1", "-l:libz.so.1", GLIBC),
    _calls("bzip2", 0.03, "char *BZ2_bzlibVersion(void);", "*BZ2_bzlibVersion() == '1'", "-l:libbz2.so.1.0", GLIBC),
    _calls("openmp", 0.02, "int omp_get_max_threads(void);", "omp_get_max_threads()", "-l:libgomp.so.1", GLIBC),
    _calls("winpthread", 0.05, "void *pthread_self(void);", "pthread_self()", "-l:libwinpthread.dll.a", WINDOWS),
    _calls("winsock", 0.05, "unsigned short htons(unsigned short);", "htons(1) == 256", "-lws2_32", WINDOWS),
)

_INITIAL_EXEC = 'static __thread volatile char local[%d] __attribute__((tls_model("initial-exec")));'
_AVX2 = '__asm__ volatile("vpaddd %%ymm0, %%ymm0, %%ymm0; vzeroupper" ::: "xmm0");'
_CODE = (
    Trait("tls", 0.06, group="tls", code="static __thread volatile int local;", holds="++local"),
    Trait("initial-exec", 0.025, group="tls", code=_INITIAL_EXEC % 8, holds="++local[0]"),
    Trait("large-initial-exec", 0.008, group="tls", code=_INITIAL_EXEC % 8192, holds="++local[0]"),
    Trait("tls-descriptors", 0.3, X86_LINUX, cflags="-mtls-dialect=gnu2", requires=("tls",), excludes=("clang",)),
    Trait(
        "constructor",
        0.08,
        TARGETS,
        code="static volatile int started; __attribute__((constructor)) static void start(void) { started = 1; }",
        holds="started",
    ),
    Trait("pointers", 0.2, TARGETS, code="static int one = 1, *volatile table[] = {&one, &one};", holds="*table[1]"),
    Trait("large-bss", 0.04, TARGETS, code="static volatile char zeros[1 << 20];", holds="!zeros[sizeof zeros - 1]"),
    Trait(
        "ifunc",
        0.025,
        code="static int chosen(void) { return 1; }\n"
        "__attribute__((used)) static void *choose(void) { return chosen; }\n"
        '__attribute__((visibility("hidden"), ifunc("choose"))) int indirect(void);',
        holds="indirect()",
    ),
    Trait("payload", 0.12, TARGETS, PROGRAM),
    Trait("runs-a-sibling", 0.12, X86_LINUX, PROGRAM),
    Trait("reads-a-sibling", 0.08, LINUX, PROGRAM),
    Trait("reads-its-data", 0.05, TARGETS, NAMED, excludes=("no-libc", "glibc-in-name-only")),  # From its own folder.
)

# A project with one of these is also run on an emulated CPU without AVX.
_CPU = (
    Trait(
        "avx2-in-a-constructor",
        0.005,
        X86_LINUX,
        group="cpu",
        code=f"__attribute__((constructor)) static void wide(void) {{ {_AVX2} }}",
    ),
    Trait(
        "avx2-with-a-note",
        0.005,
        X86_LINUX,
        SHARED,
        group="cpu",
        code=f"static int wide(void) {{ {_AVX2} return 1; }}",
        holds="wide()",
        cflags="-march=haswell -Wa,-mx86-used-note=yes",
        ldflags="-nostartfiles",
        # The linker keeps the note only if every object has it.
        excludes=("clang", "gold", "lld", "c++-exceptions", "c++-vector", "c++-streams", "stat"),
    ),
    Trait(
        "avx2-if-there",
        0.006,
        X86_LINUX,
        group="cpu",
        code=f"__attribute__((noinline)) static void wide(void) {{ {_AVX2} }}\n"
        "__attribute__((constructor)) static void dispatch(void) {\n"
        '    __builtin_cpu_init(); if (__builtin_cpu_supports("avx2")) wide();\n}',
        excludes=("no-libc", "glibc-in-name-only"),
    ),
    Trait("marked-v3", 0.004, GLIBC, group="cpu", ldflags="-Wl,-z,x86-64-v3", excludes=("gold", "lld")),
)

_CXX = (
    Trait(
        "c++-exceptions",
        0.05,
        GLIBC,
        cxx="int PROBE() { try { throw new int(1); } catch (int *thrown) { return *thrown; } }",
        libraries="-lstdc++ -lgcc_s",
    ),
    Trait(
        "c++-vector",
        0.05,
        GLIBC,
        cxx="#include <vector>\nint PROBE() { volatile int size = 1; return std::vector<int>(size).size(); }",
        libraries="-lstdc++ -lgcc_s",
    ),
    Trait(
        "c++-streams",
        0.03,
        GLIBC,
        cxx="#include <locale>\n#include <sstream>\nint PROBE() { std::ostringstream text; text << 7.5;\n"
        'const char *a = "a"; std::use_facet<std::collate<char>>(text.getloc()).transform(a, a + 1);\n'
        'return text.str() == "7.5"; }',
        libraries="-lstdc++ -lgcc_s",
    ),
    Trait("static-libstdc++", 0.25, ("glibc",), requires=("c++-streams",), excludes=("underlinked",)),
    Trait("hides-archives", 0.4, ("glibc",), ldflags="-Wl,--exclude-libs,ALL", requires=("static-libstdc++",)),
)

TRAITS = {
    trait.name: trait
    for trait in (*_TOOLS, *_FLAGS, *_RUN_PATHS, *_NAMES, *_SYMBOLS, *_OPENING, *_SYSTEM, *_CODE, *_CPU, *_CXX)
}

# What can be drawn for a whole project: its chance, and the targets that it suits.
OPTIONS = {
    # The wheel.
    "abi3": (0.3, LINUX),  # cp38-abi3, and not cp311-cp311. With no extension, py3-none.
    "claims-2.17": (0.15, ("glibc",)),  # By default, the hand-made tag names the glibc that was linked against.
    "claims-2.28": (0.2, (*GLIBC, "aarch64")),
    "namespace-package": (0.08, TARGETS),
    "future-import": (0.2, TARGETS),
    "adds-dll-directories": (0.3, WINDOWS),
    "preloads": (0.05, (*GLIBC, *WINDOWS)),  # The package opens the wheel's libraries as it is imported.
    # A twin of the wheel gets one more fault, whose code is then ignored.
    "twin-with-other-libc": (0.3, LINUX),
    "twin-with-other-architecture": (0.2, TARGETS),
    "twin-with-other-system": (0.2, TARGETS),
    "twin-with-truncated-library": (0.2, TARGETS),
    "twin-with-missing-licence": (0.1, TARGETS),
    "twin-with-bad-requirement": (0.2, TARGETS),
    "twin-with-stale-record": (0.2, TARGETS),
    "twin-with-second-platform": (0.2, TARGETS),
    "twin-with-unknown-platform": (0.2, TARGETS),
    # The repair.
    "lib-path": (0.7, TARGETS),  # The build machine has the same folders in its library path.
    "strip-all": (0.12, TARGETS),
    "strip-debug": (0.06, TARGETS),
    "no-rename": (0.06, TARGETS),
    "include-linked": (0.08, TARGETS),
    "include-by-path": (0.3, TARGETS),
    "include-soname-too": (0.5, LINUX),
    "include-libstdc++": (0.03, ("glibc",)),
    "backport-to-2.28": (0.3, ("glibc", "aarch64")),
    "backport-to-2.17": (0.25, ("glibc", "aarch64")),  # It wins if both are drawn.
    "repair-the-claim": (0.2, LINUX),  # The input has the hand-made tag, and not `linux_*`.
    "repair-twice": (0.08, TARGETS),
    # The user.
    "c++-neighbour": (0.5, GLIBC),  # Another package has used the system's C++ runtime before.
    "decoys": (0.08, GLIBC),  # LD_LIBRARY_PATH leads to other files with the names of the repaired wheel's libraries.
}
