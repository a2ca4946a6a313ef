"""Code for a newer CPU than the tag promises. QEMU's models of old CPUs say what really dies."""

import signal
import sys
import sysconfig

import pytest

from support import sources
from support.checking import findings
from support.elf import GOLD, LLD, MUSL, NATIVE
from support.rigs import run

# Compiled for AVX2 whatever the flags are, and never inlined.
KERNEL = """
int numbers[64];
__attribute__((target("avx2"), noinline)) static void wide(void) { __asm__ volatile("vpxor %ymm0, %ymm0, %ymm0"); }
__attribute__((noinline)) static void narrow(void) { numbers[0]++; }
"""
ASKS = """
__attribute__((noinline)) static int features(void) {
    int a = 1, b, c = 0, d;
    __asm__ volatile("cpuid" : "+a"(a), "=b"(b), "+c"(c), "=d"(d));
    return c;
}
#define HAS_AVX (features() >> 28 & 1)
"""
START = "__attribute__((constructor)) static void start(void)"
UNGUARDED = f"{KERNEL} {START} {{ narrow(); wide(); }}"
GUARDED = f"{KERNEL} {ASKS} {START} {{ if (HAS_AVX) wide(); else narrow(); }}"
LOOP = "float a[256], b[256]; {} {{ for (int i = 0; i < 256; i++) a[i] += b[i]; }}"
WITH_NOTE = ("-O3", "-Wa,-mx86-used-note=yes", "-nostartfiles")


def dies(*command, cpu="Nehalem", **options):
    """Whether it meets an illegal instruction. It must otherwise succeed."""
    done = run("qemu-x86_64", "-cpu", cpu, *command, check=False, **options)
    assert done.returncode in (0, -signal.SIGILL), done.stderr
    return done.returncode != 0


def dies_loading(elf, library, cpu="Nehalem"):
    loader = elf.root / "loader"
    if not loader.exists():
        code = "#include <dlfcn.h>\nint main(int count, char **words) { return !dlopen(words[1], RTLD_NOW); }"
        elf.compile(loader, code)
    return dies(loader, library, cpu=cpu)


def verdict(wheel, *options):
    return findings(wheel, *options).get("cpu-level", "")


def with_library(shop, library, tag="py3-none-linux_x86_64", name=None):
    return shop.pack({"pkg/__init__.py": "", name or f"pkg/{library.name}": library}, tag)


DYING = {
    "a call": UNGUARDED,
    "a call of an exported function": UNGUARDED.replace("static void wide", "void wide"),
    "after the C library": f"{KERNEL} int getpid(void); {START} {{ numbers[1] = getpid(); wide(); }}",
    "after branches": f"{KERNEL} {START} {{ while (numbers[2]) narrow(); if (numbers[1]) narrow(); wide(); }}",
    "after a test that guards something else": f"{KERNEL} {ASKS} {START} {{ if (HAS_AVX) narrow(); wide(); }}",
    "after an allocation": f"{KERNEL} void *malloc(unsigned long), *p; {START} {{ if ((p = malloc(8))) wide(); }}",
    "beside a dispatcher": GUARDED + START.replace("start", "other") + "{ wide(); }",
    "BMI alone": f'{START} {{ __asm__ volatile("shlx %eax, %eax, %eax"); }}',
}


@pytest.mark.parametrize("code", DYING.values(), ids=DYING)
def test_a_constructor_that_kills_an_old_cpu_is_an_error(elf, code):
    library = elf.library("x", code, "-O2")
    assert dies_loading(elf, library) and not dies_loading(elf, library, cpu="Haswell")
    found = verdict(with_library(elf, library))
    assert found.startswith("error") and "needs an x86-64-v3 CPU" in found and "a constructor always reaches" in found


SURVIVING = {
    "cpuid": GUARDED,
    "the compiler's test": f'{KERNEL} {START} {{ __builtin_cpu_init(); if (__builtin_cpu_supports("avx2")) wide(); }}',
    "an early return": f"{KERNEL} {ASKS} {START} {{ if (!HAS_AVX) return; wide(); }}",
    "inline assembly": f'{ASKS} {START} {{ if (HAS_AVX) __asm__ volatile("vzeroupper"); }}',
    "a flag in memory": f"{KERNEL} int is_fast; {START} {{ if (is_fast) wide(); }}",
    "a wide flag in memory": f"{KERNEL} {ASKS} volatile long fast; {START} {{ fast = HAS_AVX; if (fast) wide(); }}",
    "a pointer that starts at the wide code": f"""{KERNEL} {ASKS} static void (*volatile chosen)(void) = wide;
        {START} {{ if (!HAS_AVX) chosen = narrow; chosen(); }}""",
    "an IFUNC": f"""{KERNEL} {ASKS} static void *pick(void) {{ return HAS_AVX ? wide : narrow; }}
        static void chosen(void) __attribute__((ifunc("pick"))); {START} {{ chosen(); }}""",
    "target_clones": LOOP.format('__attribute__((target_clones("avx2", "default"))) static void add(void)')
    + f"{START} {{ add(); }}",
    "code that nothing calls": KERNEL + "void later(void) { wide(); }",
    "code after a call that never returns": f"""long bad; void errx(int, const char *) __attribute__((noreturn));
        void check(void) {{ if (bad) errx(1, "bad"); }}
        __attribute__((target("avx2"))) void next(void) {{ __asm__ volatile("vzeroupper"); }}
        {START} {{ check(); }}""",
    "a probe under a signal handler": f"""#include <setjmp.h>\n#include <signal.h>\n{KERNEL} static sigjmp_buf back;
        static void caught(int number) {{ siglongjmp(back, 1); }}
        {START} {{ signal(SIGILL, caught); if (!sigsetjmp(back, 1)) wide(); }}""",
}


@pytest.mark.parametrize("optimisation", ["-O0", "-O3"])
@pytest.mark.parametrize("code", SURVIVING.values(), ids=SURVIVING)
def test_a_library_that_chooses_at_run_time_gets_no_finding(elf, code, optimisation):
    library = elf.library("x", code, optimisation)
    assert "\tv" in run("llvm-objdump", "-d", library).stdout and not dies_loading(elf, library)
    assert verdict(with_library(elf, library)) == ""


def test_a_flag_from_another_library_is_taken_for_a_test_of_the_cpu(elf):
    dep = elf.library("dep", ASKS + "int dep(void) { return HAS_AVX; }")
    code = f"{KERNEL} int dep(void); {START} {{ if (dep()) wide(); }}"
    library = elf.library("x", code, "-O2", "-Wl,-rpath,$ORIGIN", calls=["dep"])
    assert not dies_loading(elf, library)
    assert verdict(elf.pack({"pkg/libx.so": library, "pkg/libdep.so": dep}, "py3-none-linux_x86_64")) == ""


def test_a_test_that_throws_is_no_error(elf):
    require = "__attribute__((noinline)) static void require() { if (!HAS_AVX) throw 1; }"
    code = f"{KERNEL} {ASKS} {require} {START} {{ try {{ require(); wide(); }} catch (int) {{ narrow(); }} }}"
    library = elf.compile(elf.output("libx.so"), code, "-shared", "-O2", "-lstdc++", suffix=".cpp")
    assert not dies_loading(elf, library)
    assert not verdict(with_library(elf, library)).startswith("error")


LINKS = {
    "gold": (GOLD, []),
    "lld": (LLD, []),
    "lld with packed relocations": (LLD, ["-Wl,--pack-dyn-relocs=relr"]),
    "packed relocations": (NATIVE, ["-Wl,-z,pack-relative-relocs"]),
    "unsorted relocations": (NATIVE, ["-Wl,-z,nocombreloc"]),
    "no PLT": (NATIVE, ["-fno-plt"]),
    "branch tracking": (NATIVE, ["-fcf-protection", "-Wl,-z,ibtplt,-z,now"]),
    "stripped, with no unwind tables": (NATIVE, ["-s", "-fno-asynchronous-unwind-tables"]),
    "musl": (MUSL, []),
}


@pytest.mark.parametrize(("toolchain", "flags"), LINKS.values(), ids=LINKS)
def test_constructors_and_their_calls_are_found_however_the_file_is_linked(elf, toolchain, flags):
    elf.toolchain = toolchain
    for code, expected in ((UNGUARDED, "error"), (GUARDED, "")):
        library = elf.library("x", code.replace("static void wide", "void wide"), "-O2", *flags)
        assert verdict(with_library(elf, library)).partition(" ")[0] == expected


def test_avx512_is_an_error_until_its_own_level_is_accepted(elf):
    library = elf.library("x", LOOP.format(START), "-O3", "-march=skylake-avx512", "-mprefer-vector-width=512")
    assert dies_loading(elf, library, cpu="Haswell")
    wheel = with_library(elf, library)
    assert "`--support cpu=x86-64-v4`" in verdict(wheel)
    assert verdict(wheel, "--support", "cpu=x86-64-v3").startswith("error")
    assert verdict(wheel, "--support", "cpu=x86-64-v4").startswith("note")


def test_level_2_is_reported_only_where_the_baseline_is_declared(elf):
    library = elf.library("x", f'{START} {{ __asm__ volatile("pminsd %xmm0, %xmm0"); }}')
    assert dies_loading(elf, library, cpu="qemu64") and not dies_loading(elf, library)
    assert verdict(with_library(elf, library)) == ""
    assert "needs an x86-64-v2 CPU" in verdict(with_library(elf, library), "--support", "cpu=x86-64-v1")


def test_a_program_that_is_marked_for_level_2_is_a_warning_unless_the_baseline_is_declared(elf):
    program = elf.compile(elf.output("tool"), "int main(void) {}", "-Wl,-z,x86-64-v2")
    assert "ISA level is lower" in run("qemu-x86_64", "-cpu", "qemu64", program, check=False).stderr
    assert not dies(program)
    assert verdict(with_library(elf, program)).startswith("warning")
    assert verdict(with_library(elf, program), "--support", "cpu=x86-64-v1").startswith("error")


SINGLE_PHASE = """static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ext", 0, -1};
PyMODINIT_FUNC PyInit__ext(void) {
    PyObject *made = PyModule_Create(&module);
    if (!made) return NULL;
    if (PyModule_AddIntConstant(made, "one", 1) < 0) return NULL;
    BODY;
    return made;
}"""
MULTI_PHASE = """static int set_up(PyObject *made) { BODY; return 0; }
static PyModuleDef_Slot slots[] = {{Py_mod_exec, set_up}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ext", 0, 0, 0, slots};
PyMODINIT_FUNC PyInit__ext(void) { return PyModuleDef_Init(&module); }"""


def module_wheel(elf, template, body, *flags, helpers=KERNEL + ASKS):
    code = "#include <Python.h>\n" + helpers + template.replace("BODY", body)
    extension = elf.extension(f"-I{sysconfig.get_path('include')}", *flags, calls=(), code=code)
    return elf.wheel(extension), dies(sys.executable, "-S", "-c", "import _ext", cwd=extension.parent)


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
@pytest.mark.parametrize("template", [SINGLE_PHASE, MULTI_PHASE], ids=["single-phase", "multi-phase"])
def test_what_an_import_runs_is_followed(elf, template, optimisation):
    wheel, has_died = module_wheel(elf, template, "wide()", optimisation)
    assert has_died and verdict(wheel).startswith("error")
    wheel, has_died = module_wheel(elf, template, "if (HAS_AVX) wide()", optimisation)
    assert not has_died and verdict(wheel) == ""


@pytest.mark.parametrize(
    ("condition", "helpers"),
    [('PyImport_ImportModule("sys")', ASKS + "int ask(void) { return HAS_AVX; }"), ("!done", "")],
)
def test_wide_code_behind_a_branch_that_is_no_test_of_the_cpu_is_a_warning(elf, condition, helpers):
    body = f"if ({condition}) for (int i = 0; i < 256; i++) a[i] += b[i]"
    wheel, has_died = module_wheel(
        elf, MULTI_PHASE, body, "-O3", "-mavx2", helpers=helpers + "int done, a[256], b[256];"
    )
    assert has_died and verdict(wheel).startswith("warning") and "may need an x86-64-v3 CPU" in verdict(wheel)


def test_the_slots_that_an_export_hook_returns_are_followed(elf):
    code = f"""{KERNEL} static struct {{ unsigned short id, flags; int reserved; void *value; }} slots[] = {{
        {{85, 0, 0, wide}}, {{0}}}}; void *PyModExport__ext(void) {{ return slots; }}"""
    assert "sets up the module `_ext`" in verdict(elf.wheel(elf.extension("-O2", calls=(), code=code)))


def test_the_init_function_of_another_module_never_runs(elf):
    code = sources.extension("7") + KERNEL + "void *PyInit_other(void) { wide(); return 0; }"
    extension = elf.extension(calls=(), code=code)
    assert verdict(elf.wheel(extension)) == ""
    assert verdict(elf.pack({"pkg/other.so": extension})).startswith("error")


@pytest.mark.parametrize(
    ("toolchain", "flags"),
    [(NATIVE, []), (NATIVE, ["-no-pie"]), (NATIVE, ["-static"]), (LLD, []), (MUSL, []), (MUSL, ["-static"])],
)
def test_a_programs_main_is_followed(elf, toolchain, flags):
    elf.toolchain = toolchain
    for body, is_fatal in (("wide();", True), ("if (HAS_AVX) wide();", False)):
        program = elf.compile(elf.output("tool"), f"{KERNEL} {ASKS} int main(void) {{ {body} return 0; }}", *flags)
        assert dies(program) == is_fatal
        assert ("`main` always reaches" in verdict(with_library(elf, program))) == is_fatal


def test_a_program_that_leaves_for_another_is_no_error(elf):
    leave = "void exit(int); __attribute__((noinline)) static void leave(void) { if (!HAS_AVX) exit(0); }"
    program = elf.compile(elf.output("tool"), f"{KERNEL} {ASKS} {leave} int main(void) {{ leave(); wide(); }}", "-O2")
    assert not dies(program) and not verdict(with_library(elf, program)).startswith("error")


def test_the_isa_used_note_is_a_warning_unless_the_cpu_is_asked(elf):
    add = LOOP.format("void add(void)")
    library = elf.library("x", add, *WITH_NOTE, "-mavx2")
    assert "x86-64-v3" in run("readelf", "-n", library).stdout
    found = verdict(with_library(elf, library))
    assert found.startswith("warning") and '"ISA used" note' in found
    for asks in (ASKS + "int ask(void) { return HAS_AVX; }", "int cpu_has_avx(); int ask() { return cpu_has_avx(); }"):
        library = elf.library("x", add + asks, *WITH_NOTE, "-mavx2")
        assert "x86-64-v3" in run("readelf", "-n", library).stdout and verdict(with_library(elf, library)) == ""


@pytest.mark.parametrize(
    ("flags", "cpu", "level"),
    [(["-march=haswell"], "Nehalem", 3), (["-march=skylake-avx512", "-mprefer-vector-width=512"], "Haswell", 4)],
)
def test_a_file_that_is_compiled_for_avx_throughout_is_a_warning_with_no_note(elf, flags, cpu, level):
    library = elf.library("x", LOOP.format("void add(void)"), "-O3", *flags)
    assert "ISA used" not in run("readelf", "-n", library).stdout
    assert dies(sys.executable, "-S", "-c", f"import ctypes; ctypes.CDLL('{library}').add()", cpu=cpu)
    found = verdict(with_library(elf, library))
    assert found.startswith("warning") and f"x86-64-v{level}" in found and "throughout" in found


def test_a_file_with_one_function_for_each_cpu_leaves_the_choice_to_its_caller(elf):
    code = LOOP.format('__attribute__((target("avx2"))) void add_wide(void)') + LOOP.format("void add(void)")
    assert verdict(with_library(elf, elf.library("x", code, "-O3"))) == ""


def test_the_bytes_of_cpuid_inside_another_instruction_ask_nothing(elf):
    code = LOOP.format("void add(void)") + "int number(void) { return 0xa20f; }"
    assert verdict(with_library(elf, elf.library("x", code, *WITH_NOTE, "-mavx2"))).startswith("warning")


@pytest.mark.parametrize(
    ("library", "function", "body", "expected"),
    [
        ("dep", "add_avx2", "if (HAS_AVX) add_avx2();", ""),
        ("dep_haswell", "dep", "if (HAS_AVX) dep();", ""),
        ("dep", "add_avx2", "add_avx2();", "warning"),
        ("dep", "dep", "is_fast = HAS_AVX; dep();", "warning"),
    ],
)
def test_a_library_is_excused_by_a_user_that_asks_the_cpu_and_a_name_for_one(elf, library, function, body, expected):
    kernels = elf.library(library, LOOP.format(f"void {function}(void)"), *WITH_NOTE, "-mavx2")
    code = (ASKS if "HAS_AVX" in body else "") + f"int is_fast; void {function}(void); void add(void) {{ {body} }}"
    user = elf.library("x", code, "-Wl,-rpath,$ORIGIN", calls=[library])
    assert dies(sys.executable, "-S", "-c", f"import ctypes; ctypes.CDLL('{user}').add()") == bool(expected)
    wheel = elf.pack({"pkg/libx.so": user, f"pkg/{kernels.name}": kernels}, "py3-none-linux_x86_64")
    assert verdict(wheel).partition(" ")[0] == expected


@pytest.mark.parametrize(
    ("wide", "others", "expected"),
    [
        ("pkg/libx_avx2.so", ["pkg/libx.so"], ""),
        ("pkg/libx-haswell.so", ["pkg/libx-sse42.so"], ""),
        ("pkg/x86-64-v3/libx.so", ["pkg/libx.so"], ""),
        ("pkg/libx_avx2.so", ["pkg/libother.so"], "warning"),
        ("pkg/libx_noavx.so", ["pkg/libx.so"], "error"),
        ("pkg/libsnowflake.so", ["pkg/libsnow.so"], "error"),
    ],
)
def test_a_file_that_is_one_of_several_builds(elf, wide, others, expected):
    files = {wide: elf.library("wide", UNGUARDED), **dict.fromkeys(others, elf.library("plain"))}
    assert verdict(elf.pack(files, "py3-none-linux_x86_64")).partition(" ")[0] == expected


def test_a_name_does_not_excuse_a_library_that_is_always_linked(elf):
    wide = elf.library("dep_avx2", UNGUARDED + sources.function("dep_avx2"))
    extension = elf.extension("-Wl,-rpath,$ORIGIN", calls=["dep_avx2"])
    found = verdict(elf.wheel(extension, {"pkg/libdep_avx2.so": wide, "pkg/libdep.so": elf.library()}))
    assert found.startswith("error") and "_ext.so → libdep_avx2.so" in found


@pytest.mark.parametrize("chooser", ["pkg/__init__.py", "pkg/libchooser.so"])
def test_a_file_that_is_opened_by_name_after_a_test_of_the_cpu(elf, chooser):
    if chooser.endswith(".py"):
        content = 'name = "libfast.so" if "avx2" in open("/proc/cpuinfo").read() else "libslow.so"'
    else:
        opens = 'void *dlopen(const char *, int); void pick(void) { dlopen(HAS_AVX ? "libfast.so" : "libslow.so", 2); }'
        content = elf.library("chooser", ASKS + opens)
    files = {"pkg/libfast.so": elf.library("fast", UNGUARDED)}
    assert verdict(elf.pack(files, "py3-none-linux_x86_64")).startswith("error")
    files[chooser] = content
    found = verdict(elf.pack(files, "py3-none-linux_x86_64"))
    assert found.startswith("warning") and f"{chooser} may load it only on such CPUs" in found
    files["pkg/libslow.so"] = elf.library("slow", UNGUARDED.replace(" wide(); }", " }"))
    assert verdict(elf.pack(files, "py3-none-linux_x86_64")) == ""


def test_many_files_of_one_build_are_one_finding(elf):
    files = {f"pkg/lib{name}.so": elf.library(name, UNGUARDED) for name in "abcde"}
    found = verdict(elf.pack(files, "py3-none-linux_x86_64"))
    assert found.count("error") == 1 and "libb.so (v3), libc.so (v3), libd.so (v3) and 1 more" in found


def test_repair_stops_at_a_bundled_library_until_its_level_is_accepted(elf):
    elf.library("dep", UNGUARDED + sources.function("dep"))
    wheel = elf.wheel(elf.extension())
    assert "_ext.so → libdep.so needs an x86-64-v3 CPU" in elf.refusal(wheel)
    assert verdict(elf.repair(wheel, "--support", "cpu=x86-64-v3")).startswith("note")


DLL_MAIN = "int __stdcall DllMain(void *dll, unsigned reason, void *unused) { if (reason == 1) { BODY; } return 1; }"
WINDOWS_STARTS = {
    "a constructor": (START + "{ BODY; }", "error"),
    "a TLS callback": (
        """static void called(void *dll, unsigned reason, void *unused) { BODY; }
        __attribute__((section(".CRT$XLB"), used)) void *callback = called;""",
        "error",
    ),
    "`PyInit_x`": ("__declspec(dllexport) void *PyInit_x(void) { BODY; return 0; }", "error"),
    "the entry point": (DLL_MAIN, "warning"),
}


@pytest.mark.parametrize("start", WINDOWS_STARTS)
def test_what_a_mingw_dll_runs_as_it_loads(win, start):
    template, severity = WINDOWS_STARTS[start]

    def verdict_for(body):
        library = win.link(win.output("x.pyd"), KERNEL + ASKS + template.replace("BODY", body), "-O2")
        return verdict(with_library(win, library, "cp310-abi3-win_amd64"))

    found = verdict_for("wide()")
    assert found.startswith(severity) and start in found and "/arch:AVX" in found
    assert verdict_for("if (HAS_AVX) wide()") == ""


def test_the_main_of_a_windows_program(win):
    for body, expected in (("wide();", "error"), ("if (HAS_AVX) wide();", "")):
        program = win.link(win.output("tool.exe"), f"{KERNEL} {ASKS} int main(void) {{ {body} return 0; }}", "-O2")
        assert verdict(with_library(win, program, "py3-none-win_amd64")).partition(" ")[0] == expected


# Starts a DLL as Microsoft's C runtime does, which hands the two ends of the table to `_initterm`.
MICROSOFT_RUNTIME = r"""
__attribute__((section(".CRT$XCA"))) void (*const first[1])(void) = {0};
__attribute__((section(".CRT$XCZ"))) void (*const last[1])(void) = {0};
void _initterm(void (**at)(void), void (**end)(void)) { for (; at < end; at++) if (*at) (*at)(); }
__attribute__((naked)) void entry(void) {
    __asm__("sub $40, %rsp; lea last(%rip), %rdx; lea first(%rip), %rcx; call _initterm; add $40, %rsp; "
            "mov $1, %eax; ret");
}
"""


def test_the_constructors_of_microsofts_runtime(win):
    for code, expected in ((UNGUARDED, "error"), (GUARDED, "")):
        source, library = win.source(code + MICROSOFT_RUNTIME), win.output("x.dll")
        run("clang", "-target", "x86_64-pc-windows-msvc", "-c", source, "-o", f"{source}.obj")
        run("lld-link", "/dll", "/entry:entry", "/nodefaultlib", f"{source}.obj", f"/out:{library}")
        assert verdict(with_library(win, library, "py3-none-win_amd64")).partition(" ")[0] == expected


def test_a_macos_constructor_in_the_x86_slice(mac):
    mac.archs = ["x86_64"]
    for code, expected in ((UNGUARDED, "error"), (GUARDED, "")):
        library = mac.library("x", code=f"#ifdef __x86_64__\n{code}\n#endif\n", archs=["arm64", "x86_64"])
        wheel = with_library(mac, library, "py3-none-macosx_11_0_universal2")
        assert verdict(wheel).partition(" ")[0] == expected


def test_a_macos_module_and_program(mac):
    mac.archs = ["x86_64"]
    code = f"""{KERNEL} void *PyModuleDef_Init(void *); static void *slots[] = {{(void *)2, wide, 0, 0}};
        static void *module[13] = {{[5] = "_ext", [9] = slots}};
        void *PyInit__ext(void) {{ return PyModuleDef_Init(module); }}"""
    extension = mac.link(mac.output("_ext.so"), code, "-bundle", "-undefined", "dynamic_lookup")
    assert "sets up the module `_ext`" in verdict(mac.wheel(extension, tag="cp310-abi3-macosx_11_0_x86_64"))
    program = mac.link(mac.output("tool"), KERNEL + "int main(void) { wide(); }")
    assert "`main` always reaches" in verdict(with_library(mac, program, "py3-none-macosx_11_0_x86_64"))


def test_every_mac_from_macos_15_runs_avx2_but_not_avx512(mac):
    mac.archs = ["x86_64"]
    library = mac.library("x", code=UNGUARDED)
    assert "Rosetta" in verdict(with_library(mac, library, "py3-none-macosx_14_0_x86_64"))
    assert verdict(with_library(mac, library, "py3-none-macosx_15_0_x86_64")) == ""
    library = mac.library("x", code=UNGUARDED.replace("vpxor", "vpxord").replace("ymm", "zmm"))
    assert "x86-64-v4" in verdict(with_library(mac, library, "py3-none-macosx_15_0_x86_64"))
