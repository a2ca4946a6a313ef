"""Builds PE files with MinGW and with lld-link, and runs them under CPython on Wine."""

import atexit
import functools
import os
import subprocess

import pefile

from support import sources
from support.rigs import rig, run, tool
from support.workshop import Workshop

_TRIPLES = {"amd64": "x86_64", "x86": "i686", "arm64": "aarch64"}
# Stands in for the C runtime's helper, and searches as that does: with a plain LoadLibrary.
_DELAY_HELPER = """
struct descriptor { unsigned attributes, name, handle, addresses, names, rest[3]; };
extern char __ImageBase[];
__declspec(dllimport) void *__stdcall LoadLibraryA(const char *);
__declspec(dllimport) void *__stdcall GetProcAddress(void *, const char *);
void *__stdcall __delayLoadHelper2(struct descriptor *d, void **slot) {
    char **names = (char **)(__ImageBase + d->names);
    char *name = __ImageBase + (__INTPTR_TYPE__)names[slot - (void **)(__ImageBase + d->addresses)] + 2;
    return *slot = GetProcAddress(LoadLibraryA(__ImageBase + d->name), name);
}
"""


def wine_environment():
    # Wine has a C++ runtime of its own, which would hide a wheel's lack of one. Its debugger would wait after a crash.
    return {"WINEPREFIX": str(rig("wine")), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "msvcp140=n;winedbg.exe="}


@functools.cache
def start_wine():
    """Started from a captured command, Wine's services would hold its pipes open."""
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = os.environ | wine_environment()
    subprocess.run([tool("wineserver"), "--persistent=120"], env=environment, check=False, **quiet)
    subprocess.run([tool("wine"), "cmd", "/c", "exit"], env=environment, check=True, **quiet)
    # A shell that waits for input keeps the services up until the tests end, whoever started the server.
    shell = subprocess.Popen([tool("wine"), "cmd"], env=environment, **{**quiet, "stdin": subprocess.PIPE})
    atexit.register(shell.communicate)


def wine(*command, env=None, **options):
    start_wine()
    return run("wine", *command, env=wine_environment() | (env or {}), input="", **options)


def windows_python():
    return rig("python-windows") / "python.exe"


def python(code, site, **options):
    return wine(windows_python(), "-c", code, cwd=site, **options)


def value_in(site, module="pkg._ext"):
    return int(python(f"import {module} as m; print(m.value())", site).stdout)


def parse(path):
    return pefile.PE(data=path.read_bytes())


def rewrite(path, change):
    image = parse(path)
    change(image)
    path.write_bytes(image.write())
    return path


def set_linker(major, minor):
    def change(image):
        image.OPTIONAL_HEADER.MajorLinkerVersion, image.OPTIONAL_HEADER.MinorLinkerVersion = major, minor

    return change


def imports(path, table="IMPORT"):
    return [entry.dll.decode() for entry in getattr(parse(path), f"DIRECTORY_ENTRY_{table}", ())]


def bundled(site, name):
    (path,) = site.rglob(f"{name}-*.dll")
    return path


class PeWorkshop(Workshop):
    arch = "amd64"
    linker = "mingw"

    @property
    def default_tag(self):
        return "cp310-abi3-" + ("win32" if self.arch == "x86" else f"win_{self.arch}")

    def load_config(self, dependent_load_flags):
        """C source that stands in for /DEPENDENTLOADFLAG, which older versions of lld-link lack."""
        layout = "const struct { int size; char gap[74]; short flags; char rest[32]; }"
        return f"{layout} _load_config_used = {{112, {{0}}, {dependent_load_flags}}};"

    def resources(self, script):
        """An object file for MinGW's linker, from a resource script."""
        source = self.source(script, ".rc")
        run("x86_64-w64-mingw32-windres", source, f"{source}.o")
        return f"{source}.o"

    def import_library(self, dll, *symbols):
        definition = self.source(f'LIBRARY "{dll}"\nEXPORTS\n' + "\n".join(symbols) + "\n", ".def")
        output = definition.with_suffix(".lib")
        machine = {"amd64": "i386:x86-64", "x86": "i386", "arm64": "arm64"}[self.arch]
        if self.linker == "mingw":
            run("x86_64-w64-mingw32-dlltool", "-d", definition, "-l", output)
        else:
            run("llvm-dlltool", "-m", machine, "-k", "-d", definition, "-l", output)
        return output

    def link(self, output, code, *flags, calls=(), delayed=(), suffix=".c"):
        """Each name in `calls` is imported from the DLL of that name."""
        inputs = [self.import_library(f"{name}.dll", name) for name in calls]
        if self.linker == "mingw":
            compiler = "x86_64-w64-mingw32-g++-win32" if suffix == ".cpp" else "x86_64-w64-mingw32-gcc"
            kind = [] if output.suffix == ".exe" else ["-shared"]
            run(compiler, *kind, self.source(code, suffix), "-o", output, *inputs, *flags)
            return output
        if delayed:
            code += _DELAY_HELPER
            names = ("LoadLibraryA@4", "GetProcAddress@8") if self.arch == "x86" else ("LoadLibraryA", "GetProcAddress")
            inputs += [self.import_library("kernel32.dll", *names), *(f"/delayload:{name}.dll" for name in delayed)]
        source = self.source(code)
        run("clang", "-target", f"{_TRIPLES[self.arch]}-pc-windows-msvc", "-c", source, "-o", f"{source}.obj")
        run(
            "lld-link",
            "/dll",
            "/noentry",
            "/nodefaultlib",
            "/safeseh:no",
            f"{source}.obj",
            *inputs,
            *flags,
            f"/out:{output}",
        )
        return output

    def library(self, name="dep", *flags, value=42, calls=(), folder=None, extra="", **options):
        code = sources.function(name, value, calls).replace(
            f"int {name}(void) {{", f"__declspec(dllexport) int {name}(void) {{"
        )
        return self.link(self.output(f"{name}.dll", folder), code + extra, *flags, calls=calls, **options)

    def extension(self, *flags, calls=("dep",), name="_ext", code=None, **options):
        declarations = "".join(f"int {callee}(void);" for callee in calls)
        code = code or sources.extension(" + ".join(f"{callee}()" for callee in calls) or "7", declarations, name)
        output = self.output(f"{name}.pyd", self.build / self.fresh("ext").name)
        interpreter = self.import_library("python3.dll", "PyLong_FromLong", "PyModule_Create2")
        return self.link(output, code, interpreter, *flags, calls=calls, **options)

    def wheel(self, extension, files=None, tag=None, **options):
        return self.pack({"pkg/__init__.py": "", "pkg/_ext.pyd": extension, **(files or {})}, tag, **options)

    def value(self, wheel, module="pkg._ext"):
        return value_in(self.install(wheel), module)
