"""Feeds mutated files to the parsers and editors. The only outcomes allowed are a result and a refusal."""

import contextlib
import functools
import gzip
import random
import re
import shutil
import signal
import traceback
import zipfile
from pathlib import Path

import truewheel
from support import elf, wheels
from support.android import AndroidWorkshop
from support.macho import BOTH, MachOWorkshop
from support.pe import PeWorkshop
from support.rigs import REPOSITORY, run
from support.wasm import WasmWorkshop
from truewheel.binary import debug_size, read_images, strip
from truewheel.binary.debug import split_debug
from truewheel.binary.elf.editor import ElfEdit
from truewheel.binary.elf.reader import ElfImage
from truewheel.binary.image import Detail
from truewheel.binary.macho.editor import MachOEdit, SliceEdit
from truewheel.binary.macho.reader import MachOImage
from truewheel.binary.pe.editor import PeEdit
from truewheel.binary.pe.reader import PeImage
from truewheel.binary.wasm.editor import WasmEdit
from truewheel.binary.wasm.reader import WasmImage
from truewheel.binary.x86.reader import has_cpuid, read_cpu_uses
from truewheel.config import load_settings
from truewheel.errors import FormatError
from truewheel.util.pieces import Span, size_of, total_size

SECONDS_FOR_ONE = 10
# Each target's share of the inputs. The formats' parsers are quick; the others go through whole commands.
SHARES = {
    "elf": 0.25,
    "macho": 0.2,
    "pe": 0.26,
    "wasm": 0.1,
    "start-up-code": 0.08,
    "binary-in-wheel": 0.02,
    "backport": 0.02,
    "archive": 0.02,
    "metadata": 0.02,
    "sdist": 0.01,
    "config": 0.02,
}

_NUMBERS = [0, 1, 2, 7, 8, 16, 24, 0x7F, 0x80, 0xFF, 0x1000, 0x7FFF, 0xFFFF, 0x7FFFFFFF, 0xFFFFFFFF, 2**63, 2**64 - 1]
_WORDS = [
    b"\n",
    b"\r\n",
    b"\0",
    b"=",
    b'"',
    b"[",
    b"{",
    b"}",
    b",",
    b":",
    b"..",
    b"/",
    b" ",
    b"\xff",
    b"-",
    b".",
    b"9" * 5000,
]
_VALUES = [b"1", b"true", b"[]", b"[1]", b"{}", b"{a=1}", b'""', b'"\\u0000"', b"1.5", b'"{x}"', b"[[]]", b"2020-01-01"]
_EDITS = {
    ElfImage: ElfEdit(
        "libnew.so",
        {"libdep.so": "libdep-1.so"},
        frozenset(["libc.so.6"]),
        ("libmore.so",),
        ("$ORIGIN/x",),
        True,
        re.compile(""),
    ),
    MachOImage: MachOEdit("x", dict.fromkeys(BOTH, SliceEdit("/id", {"dep": "@loader_path/dep"}, ("@loader_path",)))),
    PeImage: PeEdit({"dep.dll": "dep-1.dll", "real.dll": "real-1.dll"}, frozenset(["dep.dll"]), True),
    WasmImage: WasmEdit({"libdep.so": "libdep-1.so"}, ("$ORIGIN/x",)),
}
_METADATA = """Summary: x\nRequires-Dist: a[b]>=1; os_name == "nt"\nRequires-Python: >=3.8\nLicense-Expression: MIT
Project-URL: a, https://example.org\nAuthor-email: a@example.org
Keywords: a,b\nDescription-Content-Type: text/plain\n\nText\n"""
# A module whose start-up code has branches, calls, imports, slots and AVX, for the CPU check to follow.
_STARTS_UP = """
#ifdef _WIN32
__declspec(dllexport) void *PyInit__ext(void);
#endif
int puts(const char *), level;
void *PyModuleDef_Init(void *);
int wide(void) { __asm__ volatile("vzeroupper; vpxord %zmm0, %zmm0, %zmm0"); return puts("wide"); }
static int set_up(void) { for (int i = 0; i < level; i++) __asm__ volatile("cpuid" ::: "rbx"); return wide(); }
__attribute__((constructor)) static void start(void) { if (puts("start") < 0) set_up(); }
static void *slots[] = {(void *)2, set_up, 0, 0}, *module[13] = {[5] = "_ext", [9] = slots};
void *PyInit__ext(void) { return PyModuleDef_Init(module); }
int main(void) { return set_up(); }
"""


def build_seeds(folder):
    """{target: [bytes]}, from real compilers."""
    seeds = {target: [] for target in SHARES}
    shop = elf.ElfWorkshop(folder / "elf")
    for shop.toolchain in (elf.POWERPC, elf.S390X, elf.I686, elf.LLD, elf.NATIVE):
        shop.library()
        flags = ["-g", "-Wl,-rpath,/build:$ORIGIN,-z,max-page-size=4096,-z,noseparate-code"]
        seeds["elf"] += [shop.extension(*flags).read_bytes(), (program := shop.program(*flags)).read_bytes()]
    run("llvm-objcopy", "--strip-sections", program)
    seeds["elf"].append(program.read_bytes())
    mac = MachOWorkshop(folder / "mac")
    for mac.archs in (["x86_64"], BOTH, ["arm64"]):
        seeds["macho"] += [mac.library(install_name="dep").read_bytes(), mac.extension("-rpath", "/x").read_bytes()]
    win = PeWorkshop(folder / "win")
    seeds["pe"].append(win.extension("-Wl,--build-id").read_bytes())
    win.linker = "lld"
    for win.arch in ("x86", "arm64", "amd64"):
        library = win.library("a", "/export:f=real.f", "/debug", calls=["dep"], delayed=["dep"])
        seeds["pe"] += [library.read_bytes(), win.extension().read_bytes()]
    seeds["pe"].append(win.library("a", calls=["dep"], extra=win.load_config(0x800)).read_bytes())
    seeds["binary-in-wheel"] = [seeds["elf"][-3], seeds["macho"][3], seeds["macho"][-1], seeds["pe"][-3]]
    wasm, phone = WasmWorkshop(folder / "wasm"), AndroidWorkshop(folder / "android")
    for other, target in ((wasm, "wasm"), (phone, "elf")):
        seeds[target] += [other.library().read_bytes(), other.extension().read_bytes()]
        seeds["binary-in-wheel"].append(seeds[target][-1])
    seeds["binary-in-wheel"].append(mac.extension(calls=(), platform="ios", minimum="13.0").read_bytes())
    seeds["start-up-code"] = [path.read_bytes() for path in _start_up_seeds(shop, mac, win)]
    seeds["backport"] = [path.read_bytes() for path in _backport_seeds(shop)]
    files = {"demo-1.0.dist-info/entry_points.txt": "[console_scripts]\na = b:c\n"}
    repaired = shop.repair(shop.wheel(shop.extension(), files, metadata=_METADATA))
    seeds["archive"] = seeds["metadata"] = [repaired.read_bytes()]
    Path(folder, "demo-1.0").mkdir()
    Path(folder, "demo-1.0/PKG-INFO").write_bytes(wheels.read(repaired, "METADATA"))
    run("tar", "--format=pax", "--blocking-factor=1", "-cf", "demo.tar", "demo-1.0", cwd=folder)
    seeds["sdist"] = [Path(folder, "demo.tar").read_bytes()]
    seeds["config"] = [path.read_bytes() for path in sorted(REPOSITORY.glob("examples/*/pyproject.toml"))]
    return seeds


def _backport_seeds(shop):
    code = "int gettid(), fcntl64(), dlopen(); static int a, *b[] = {&a, &a};\n"
    code += "int main() { return gettid() + fcntl64(b) + dlopen(); }"
    flags = ("-w", "-Wl,-z,noseparate-code,-z,pack-relative-relocs")
    yield shop.compile(shop.output("new.so"), code, "-shared", *flags)
    yield shop.compile(shop.output("new"), code, *flags)


def _start_up_seeds(shop, mac, win):
    yield shop.extension("-O2", "-Wl,-z,noseparate-code", calls=(), code=_STARTS_UP)
    yield shop.compile(shop.output("starts"), _STARTS_UP + "void *PyModuleDef_Init(void *p) { return p; }", "-rdynamic")
    yield mac.link(mac.output("starts.so"), _STARTS_UP, "-bundle", "-undefined", "dynamic_lookup", archs=["x86_64"])
    win.linker = "mingw"
    yield win.link(win.output("starts.pyd"), _STARTS_UP, win.import_library("python3.dll", "PyModuleDef_Init"), "-s")


def fuzz(target, seeds, first, count, folder):
    """Returns {where it failed: a description that names the input's number}. A number always gives the same input."""
    folder.mkdir(parents=True, exist_ok=True)
    # Most of a binary is padding, which no parser reads.
    busy = [[at for at in range(0, len(seed), 4) if any(seed[max(0, at - 12) : at + 16])] for seed in seeds]
    faults = {}
    signal.signal(signal.SIGALRM, _too_slow)
    for number in range(first, first + count):
        dice = random.Random(number)
        which = dice.randrange(len(seeds))
        signal.alarm(SECONDS_FOR_ONE)
        try:
            with contextlib.suppress(truewheel.TruewheelError):
                _TARGETS[target](dice, seeds[which], busy[which], folder)
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "truewheel/" in frame.filename]
            where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else traceback.format_exc()
            faults.setdefault(where, f"{target} input {number}: {error!r:.200}")
        finally:
            signal.alarm(0)
    return faults


def _too_slow(*_):
    raise RuntimeError("it took too long")


def _mutate(dice, seed, busy):
    data = bytearray(seed)
    for _ in range(dice.choice([1, 1, 2, 3, 8])):
        # Headers and directories are at the two ends.
        at = dice.choice(dice.choice([busy, busy[:300], busy[-500:]])) + dice.choice([0, 0, 0, 1, 2, 3])
        width, order = dice.choice([1, 2, 4, 4, 8]), dice.choice(["little", "little", "big"])
        old = int.from_bytes(data[at : at + width], order)
        value = dice.choice(
            [
                dice.choice(_NUMBERS),
                old + dice.randint(-40, 40),
                old ^ 1 << dice.randrange(8 * width),
                dice.randrange(len(seed)),
            ]
        )
        data[at : at + width] = (value % 256**width).to_bytes(width, order)
    return bytes(data[: dice.randrange(len(data))] if dice.random() < 0.03 else data)


def _mutate_text(dice, text):
    lines = text.split(b"\n")
    for _ in range(dice.randint(1, 3)):
        row = dice.randrange(len(lines))
        line = lines[row]
        at = dice.randint(0, len(line))
        key = line.partition(b"=")[0] + b"=" if b"=" in line else line.partition(b":")[0] + b": "
        choices = [
            line[:at] + dice.choice(_WORDS) + line[at + dice.randint(0, 3) :],
            key + dice.choice(_VALUES),
            dice.choice(lines),
            b"",
        ]
        lines[row] = dice.choice(choices)
    return b"\n".join(lines)


def _binary(dice, seed, busy, folder):
    data = _mutate(dice, seed, busy)
    with contextlib.suppress(FormatError):  # Every caller turns this into a TruewheelError.
        for image in read_images(data, dice.choice(list(Detail)))[:1]:
            is_stripped = isinstance(image, ElfImage | PeImage) and dice.random() < 0.3
            pieces = strip(data, dice.random() < 0.5) if is_stripped else _EDITS[type(image)].apply(data)
            assert 0 <= debug_size(data) <= len(data), "more debug data than bytes"
            if is_stripped and (split := split_debug(data, "name", dice.random() < 0.5)):
                pieces = [*pieces, *split.stripped, *split.debug_file]
            assert all(size_of(piece) >= 0 for piece in pieces), "a piece of negative size"
            assert all(sum(piece) <= len(data) for piece in pieces if isinstance(piece, Span) and piece.size), (
                "a span past the end"
            )
            assert total_size(pieces) < 1 << 29, "an edit that grows without bound"


def _start_up_code(dice, seed, busy, folder):
    assert _has_wide_start(seed), "a seed that does not reach the CPU check"
    data = _mutate(dice, _mutate(dice, seed, busy).ljust(len(seed), b"\0"), busy)
    with contextlib.suppress(FormatError):
        for image in read_images(data):
            read_cpu_uses(data, image)
            has_cpuid(data, image)


@functools.cache
def _has_wide_start(seed):
    return any(use.sign == "unavoidable" and use.level == 4 for use in read_images(seed, Detail.SYMBOLS)[0].cpu_uses)


def _commands(wheel, folder):
    truewheel.check(wheel, for_index="pypi", jobs=1)
    truewheel.show(wheel, jobs=1, detailed=True)
    truewheel.repair(wheel, folder / "out", external=["*dep*", "*real*"], jobs=1)
    shutil.rmtree(folder / "out")


def _binary_in_wheel(dice, seed, busy, folder):
    files = {"pkg/__init__.py": "", "pkg/_ext.so": _mutate(dice, seed, busy)}
    tag = "cp310-abi3-pyemscripten_2026_0_wasm32" if seed.startswith(b"\0asm") else "cp310-abi3-any"
    _commands(wheels.pack(folder, files, tag, method=zipfile.ZIP_STORED), folder)


def _backport(dice, seed, busy, folder):
    wheel = wheels.pack(folder, {"pkg/new": _mutate(dice, seed, busy)}, "py3-none-any", method=zipfile.ZIP_STORED)
    truewheel.repair(wheel, folder / "out", support={"glibc": "2.17"}, backport=True, jobs=1)
    shutil.rmtree(folder / "out")


def _archive(dice, seed, busy, folder):
    (wheel := folder / "demo-1.0-cp310-abi3-linux_x86_64.whl").write_bytes(_mutate(dice, seed, busy))
    _commands(wheel, folder)


def _metadata(dice, seed, busy, folder):
    (folder / "seed.zip").write_bytes(seed)
    with zipfile.ZipFile(folder / "seed.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    victim = dice.choice([name for name in files if ".dist-info/" in name])
    files = {name: data for name, data in files.items() if name == victim or not name.endswith("RECORD")}
    _commands(
        wheels.pack(folder, {**files, victim: _mutate_text(dice, files[victim])}, "cp310-abi3-linux_x86_64"), folder
    )


def _sdist(dice, seed, busy, folder):
    data = gzip.compress(_mutate(dice, seed, busy), 1)
    (folder / "demo-1.0.tar.gz").write_bytes(
        _mutate(dice, data, list(range(len(data)))) if dice.random() < 0.3 else data
    )
    truewheel.check(folder / "demo-1.0.tar.gz", for_index="pypi")


def _config(dice, seed, busy, folder):
    (folder / "pyproject.toml").write_bytes(_mutate_text(dice, seed))
    load_settings(folder, "build")


_TARGETS = {
    **dict.fromkeys(("elf", "macho", "pe", "wasm"), _binary),
    "start-up-code": _start_up_code,
    "binary-in-wheel": _binary_in_wheel,
    "backport": _backport,
    "archive": _archive,
    "metadata": _metadata,
    "sdist": _sdist,
    "config": _config,
}
