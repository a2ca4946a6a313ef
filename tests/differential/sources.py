"""Writes a project's C and Python. The C includes no header, so that it compiles fast and for any C library."""

from differential.project import IN_WHEEL, installed_folder, module, names, route, symbol
from differential.traits import TRAITS

_PRELUDE = """\
#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif
int printf(const char *, ...), sprintf(char *, const char *, ...);
char *getenv(const char *), *strrchr(const char *, int);
void exit(int);
"""

# The layouts of PyMethodDef and PyModuleDef, which are part of the stable ABI.
_MODULE = """
void *PyLong_FromLong(long), *PyModule_Create2(void *, int);
static void *value(void *self, void *unused) { return PyLong_FromLong(%(call)s); }
static struct { const char *name; void *function; int flags; const char *doc; } methods[2] = {{"value", value, 4}};
static struct { long long references; void *head[4]; const char *name, *doc; long long size; void *methods, *rest[4]; }
    definition = {1, {0}, "%(name)s", 0, -1, methods};
EXPORT void *PyInit_%(init)s(void) { return PyModule_Create2(&definition, 3); }
"""

_OPEN_ON_LINUX = """
void *dlopen(const char *, int), *dlsym(void *, const char *);
char *dlerror(void);
static int call_plugin(const char *path, const char *name, int unused) {
    void *plugin = dlopen(path, 2);
    if (!plugin) printf("opening a plugin: %s\\n", dlerror()), exit(1);
    return ((int (*)(void))dlsym(plugin, name))();
}
"""

_OPEN_ON_WINDOWS = """
void *LoadLibraryA(const char *), *LoadLibraryExA(const char *, void *, int), *GetProcAddress(void *, const char *);
int GetLastError(void);
static int call_plugin(const char *path, const char *name, int flags) {
    void *plugin = %s;
    if (!plugin) printf("opening a plugin: error %%d\\n", GetLastError()), exit(1);
    return ((int (*)(void))GetProcAddress(plugin, name))();
}
"""

_PROGRAM_PATH = """
long readlink(const char *, char *, long);
static char *own_path(void) { static char path[999]; path[readlink("/proc/self/exe", path, 900)] = 0; return path; }
"""
_WINDOWS_PROGRAM_PATH = """
int GetModuleFileNameA(void *, char *, int);
static char *own_path(void) { static char path[999]; GetModuleFileNameA(0, path, 900); return path; }
"""
_LIBRARY_PATH = """
int dladdr(void *, void *);
static char *own_path(void) { char *found[4]; dladdr(own_path, found); return found[0]; }
"""
_DLL_PATH = """
int GetModuleHandleExA(int, void *, void **), GetModuleFileNameA(void *, char *, int);
static char *own_path(void) {
    static char path[999];
    void *module;
    GetModuleHandleExA(6, own_path, &module);
    GetModuleFileNameA(module, path, 900);
    return path;
}
"""
_FROM_BESIDE = ("opened-from-beside", "found-from-beside")
_BESIDE = """
static char *beside(const char *name) {
    static char path[999];
    sprintf(path, "%s", own_path());
#ifdef _WIN32
    sprintf(strrchr(path, '\\\\') + 1, "%s", name);
#else
    sprintf(strrchr(path, '/'), "/%s", name);
#endif
    return path;
}
"""

PAYLOAD = b"payload!"
_READS_PAYLOAD = """
void *fopen(const char *, const char *);
int fseek(void *, long, int), fgetc(void *);
static int has_payload(void) {
    void *file = fopen(own_path(), "rb");
    return !fseek(file, -8, 2) && fgetc(file) == 'p' && fgetc(file) == 'a' && fgetc(file) == 'y';
}
"""
_RUNS_SIBLING = """
int fork(void), wait(int *), execl(const char *, const char *, ...);
static int sibling_runs(void) {
    int status;
    if (!fork()) execl(beside("helper"), "helper", (char *)0), exit(1);
    return wait(&status) > 0 && !status;
}
"""
HELPER = "int main(void) { return 0; }\n"

# Stands in for CPython where there is none: it opens each file as CPython and ctypes do, and calls it.
LOADER = """
void *dlopen(const char *, int), *dlsym(void *, const char *);
char *dlerror(void);
int printf(const char *, ...);
void *PyLong_FromLong(long number) { return (void *)number; }
void *PyModule_Create2(void **definition, int version) { return ((void **)definition[8])[1]; }
int main(int count, char **arguments) {
    for (char **next = arguments + 1; *next; next += 2) {
        void *library = dlopen(next[0], 2), *(*function)(void) = library ? dlsym(library, next[1]) : 0;
        if (!next[1][0]) continue; /* What a package opens first may be optional. */
        if (!function) return printf("%s\\n", dlerror()), 1;
        if (next[1][0] == 'P') function = function();
        printf("%d ", (int)(long)function());
    }
    return 0;
}
"""


def probe(trait):
    return "probe_" + trait.name.removeprefix("c++-")


def cxx_source(trait, visibility="hidden"):
    declaration = f'extern "C" __attribute__((visibility("{visibility}"))) int {probe(trait)}();\n'
    return declaration + trait.cxx.replace("PROBE", probe(trait)) + "\n"


def c_source(project, binary, *, as_linked=False):
    """Return a binary's source. With `as_linked`, that of the build which its users were linked against."""
    own = symbol(binary)
    parts, conditions = [_PRELUDE], []
    for code, condition in (*_trait_checks(binary), *_link_checks(project, binary), *_file_checks(project, binary)):
        parts.append(code)
        if condition:
            conditions.append(condition)
    calls = [_call(project, binary, used) for used in project.used_by(binary)]
    parts.append(f"EXPORT int {own}_variable = 1;\nEXPORT int {own}_callback(void) {{ return 1; }}")
    if as_linked and binary.has("more-symbols-then-fewer"):
        parts.append(f"EXPORT int {own}_added(void) {{ return 1; }}")
    parts.append(f"EXPORT int {own}(void) {{")
    parts += [f"    if (!({condition})) return -1;" for condition in conditions]
    parts.append(f"    return {ord(binary.name)} + 3 * ({' + '.join(calls) or 0});\n}}")
    if binary.kind == "program":
        parts.append(f'int main(void) {{ printf("%d\\n", {own}()); return 0; }}')
    if binary.kind == "extension":
        init = "old_name" if binary.has("misnamed-init") else binary.name
        parts.append(_MODULE % {"call": f"{own}()", "name": binary.name, "init": init})
    return "\n".join(part for part in parts if part) + "\n"


def _trait_checks(binary):
    for trait in map(TRAITS.get, binary.traits):
        yield (f"int {probe(trait)}(void);", f"{probe(trait)}()") if trait.cxx else (trait.code, trait.holds)
    if binary.has("built-for-3.14"):
        # As the headers of 3.14 do, which turn Py_None into a call.
        yield "void *Py_GetConstantBorrowed(int);", "Py_GetConstantBorrowed(0)"


def _link_checks(project, binary):
    def function(name):
        return f"int {name}(void);", f"{name}()"

    for library in project.used_by(binary, "library"):
        yield f"int {symbol(library)}(void);", ""
        if library.has("more-symbols-then-fewer"):
            yield function(f"{symbol(library)}_added")
        if library.has("forwards"):
            yield function(f"{symbol(library)}_forwarded")
        if binary.has("reads-variables"):
            yield f"extern int {symbol(library)}_variable;", f"{symbol(library)}_variable"
        if binary.has("calls-past-its-needs"):
            for further in project.used_by(library, "library"):
                yield function(f"{symbol(further)}_callback")
    if binary.has("calls-back", "links-its-host"):
        yield function(f"{symbol(project.users_of(binary)[0])}_callback")


def _file_checks(project, binary):
    plugins = project.used_by(binary, "plugin")
    reads_beside = binary.has("reads-a-sibling", "reads-its-data")
    looks_beside = reads_beside or binary.has("runs-a-sibling") or any(p.has(*_FROM_BESIDE) for p in plugins)
    if looks_beside or binary.has("payload"):
        program_path = _WINDOWS_PROGRAM_PATH if project.is_windows else _PROGRAM_PATH
        library_path = _DLL_PATH if project.is_windows else _LIBRARY_PATH
        yield program_path if binary.kind == "program" else library_path, ""
    if looks_beside:
        yield _BESIDE, ""
    if plugins and project.is_windows:
        has_flags = any(plugin.has("opened-with-its-folder") for plugin in plugins)
        yield _OPEN_ON_WINDOWS % ("LoadLibraryExA(path, 0, flags)" if has_flags else "LoadLibraryA(path)"), ""
    elif plugins:
        yield _OPEN_ON_LINUX, ""
    if binary.has("payload"):
        yield _READS_PAYLOAD, "has_payload()"
    if binary.has("runs-a-sibling"):
        yield _RUNS_SIBLING, "sibling_runs()"
    if reads_beside:
        yield "int access(const char *, int);", f'!access(beside("{binary.name}.txt"), 0)'


def _call(project, binary, used):
    if used.kind == "library":
        return f"{symbol(used)}()"
    name = names(project, used).opened
    if not used.in_wheel or used.has("opened-by-name"):
        path = f'"{name}"'
    elif used.has(*_FROM_BESIDE):
        path = f'beside("{route(project, binary.place, used.place)}/{name}")'
    else:
        path = f'getenv("PLUGIN_{used.name.upper()}")'
    flags = 0x1100 if used.has("opened-with-its-folder") else 0  # The DLL's folder and the default ones, as in Python.
    return f'call_plugin({path}, "{symbol(used)}", {flags})'


def python_files(project):
    """Return the wheel's Python code, by member."""
    init = '"""A package."""\nfrom __future__ import annotations\n' if "future-import" in project.options else ""
    if "adds-dll-directories" in project.options:
        places = sorted({b.place for b in project.binaries if b.kind == "library" and b.in_wheel})
        init += "import os\n"
        for place in places:
            folder = f"os.path.join(os.path.dirname(__file__), {route(project, 'package', place)!r})"
            init += f"os.add_dll_directory(os.path.abspath({folder}))\n"
    # The oracle imports the package only on its way to one of its modules.
    is_imported = any(entry.kind != "program" and module(entry).startswith("pkg.") for entry in project.entries)
    if "preloads" in project.options and is_imported:
        init += "import ctypes\nimport os\n"
        for binary in reversed(project.binaries):
            if binary.kind == "library" and binary.in_wheel:
                init += f"ctypes.CDLL({_path_in_python(project, binary, names(project, binary).file)})\n"
    files = {"pkg/about.py": ""}
    if "namespace-package" not in project.options:
        files["pkg/__init__.py"] = init
    for binary in project.entries:
        if binary.kind == "ctypes":
            files[f"pkg/use_{binary.name}.py"] = _ctypes_module(project, binary)
        elif binary.kind == "extension" and binary.place in ("subpackage", "other-package"):
            files[f"{IN_WHEEL[binary.place][0]}/__init__.py"] = ""
    return files


def _path_in_python(project, binary, name):
    relative = f"{route(project, 'package', binary.place)}/{name}"
    return f"os.path.abspath(os.path.join(os.path.dirname(__file__), {relative!r}))"


def _ctypes_module(project, binary):
    name = names(project, binary).opened
    path = _path_in_python(project, binary, name) if binary.in_wheel else repr(name)
    mode = ", winmode=0" if binary.has("opened-with-winmode") else ""
    return f"import ctypes\nimport os\n\nvalue = ctypes.CDLL({path}{mode}).{symbol(binary)}\n"


def plugin_variables(project, environment, python):
    """Return the variables through which a user tells where the plugins are."""
    return {
        f"PLUGIN_{binary.name.upper()}": environment
        / installed_folder(project, binary.place, python)
        / names(project, binary).opened
        for binary in project.binaries
        if binary.kind == "plugin" and binary.in_wheel
    }
