"""iOS wheels, from clang and lld. Nothing here can load one."""

import pytest

import truewheel
from support import sources, wheels
from support.checking import assert_trips, findings, verify
from support.rigs import run
from support.workshop import cli

DEVICE, SIMULATOR = "ios_13_0_arm64_iphoneos", "ios_13_0_arm64_iphonesimulator"


def extension(mac, *flags, platform="ios", minimum="13.0", calls=(), **options):
    options |= {"platform": platform, "minimum": minimum}
    api = "void PyLong_FromLong() {} void PyModule_Create2() {}"
    python = mac.library("python", code=api, install_name="@rpath/Python.framework/Python", **options)
    declarations = "".join(f"int {callee}(void);" for callee in calls)
    code = sources.extension(" + ".join(f"{callee}()" for callee in calls) or "7", declarations)
    output = mac.output("_ext.so", mac.fresh("ext"))
    return mac.link(output, code, "-dylib", python, *flags, *(f"-l{callee}" for callee in calls), **options)


def wheel_of(mac, binary, platform=DEVICE, files=None, suffix=None, **options):
    name = f"pkg/_ext.cpython-313-{suffix or platform.rpartition('_')[2]}.so"
    return mac.pack({"pkg/__init__.py": "", name: binary, **(files or {})}, f"cp313-cp313-{platform}", **options)


@pytest.fixture
def sound(mac):
    return wheel_of(mac, extension(mac))


def test_a_sound_wheel_is_unsigned_and_links_python(mac, sound):
    assert cli("check", sound, "--strict", "--for", "pypi").status == 0
    assert truewheel.show(sound).system == "ios"
    repaired = mac.repair(sound)
    assert repaired.name == sound.name and wheels.read(repaired, ".so") == wheels.read(sound, ".so")
    verify(sound, status="not verified")


@pytest.mark.parametrize(("minimum", "expected"), [("15.4", "15_4"), ("15.4.1", "15_5")])
def test_the_minor_version_counts(mac, sound, minimum, expected):
    binary = extension(mac, minimum=minimum)
    assert f"minos {minimum}" in run("llvm-otool", "-l", binary).stdout
    wheel = wheel_of(mac, binary)
    assert_trips(wheel, "false-tag", f"needs iOS {minimum}", twin=sound)
    assert wheels.platform_tags(mac.repair(wheel)) == [f"ios_{expected}_arm64_iphoneos"]
    assert "IPHONEOS_DEPLOYMENT_TARGET=13.0" in mac.refusal(wheel, "--support", "ios=13.0")


def test_the_arm64_simulator_starts_at_14(mac):
    wheel, twin = (
        wheel_of(mac, extension(mac, platform="ios-simulator", minimum=minimum), SIMULATOR)
        for minimum in ("14.1", "14.0")
    )
    assert_trips(wheel, "false-tag", "14.1", twin=twin)


def test_devices_the_simulator_and_macos_do_not_mix(mac, sound):
    for_simulator = extension(mac, platform="ios-simulator", minimum="14.0")
    assert "is for the iOS simulator" in mac.refusal(wheel_of(mac, for_simulator))
    assert_trips(wheel_of(mac, extension(mac), SIMULATOR), "wrong-platform", "is for iOS devices", twin=sound)
    assert "is for macOS, not iOS" in findings(wheel_of(mac, extension(mac, platform="macos")))["wrong-platform"]
    assert_trips(wheel_of(mac, extension(mac), suffix="iphonesimulator"), "python-tag", "suffix", twin=sound)
    assert "mixed-platforms" in findings(wheel_of(mac, extension(mac), f"{SIMULATOR}.{DEVICE}"))
    untagged = wheel_of(mac, for_simulator, "any", suffix="iphonesimulator")
    assert wheels.platform_tags(mac.repair(untagged)) == ["ios_12_0_arm64_iphonesimulator"]


def test_a_library_of_the_build_machine_is_not_bundled(mac, sound):
    library = mac.library(platform="ios", minimum="13.0")
    wheel = wheel_of(mac, extension(mac, calls=["dep"]))
    assert_trips(wheel, "missing-library", str(library), "Link it statically", twin=sound)
    assert "moves each extension into a framework" in mac.refusal(wheel) and cli("show", wheel).status == 1


def test_a_framework_of_macos_is_not_the_systems(mac):
    def linking(path):
        mac.library(platform="ios", minimum="13.0", install_name=f"/System/Library/Frameworks/{path}")
        return wheel_of(mac, extension(mac, calls=["dep"]))

    assert_trips(
        linking("AppKit.framework/Versions/C/AppKit"), "missing-library", twin=linking("UIKit.framework/UIKit")
    )


def test_a_repair_in_delocates_manner_is_broken(mac):
    library = mac.library(platform="ios", minimum="13.0", install_name="@loader_path/.dylibs/libdep.dylib")
    wheel = wheel_of(mac, extension(mac, calls=["dep"]), files={"pkg/.dylibs/libdep.dylib": library})
    assert {code: text.split()[0] for code, text in findings(wheel).items()} == {
        "unreachable-library": "error",
        "app-packaging": "warning",
    }
    assert "will not lead to pkg/.dylibs/libdep.dylib" in mac.refusal(wheel)


def test_a_library_is_reached_by_the_name_of_its_framework(mac):
    library = mac.library(platform="ios", minimum="13.0", install_name="@rpath/pkg.dep.framework/pkg.dep")
    binary = extension(mac, calls=["dep"])
    assert findings(wheel_of(mac, binary, files={"pkg/dep.so": library})) == {}
    other = mac.library("other", platform="ios", minimum="13.0")
    assert "undefined-symbol" in findings(wheel_of(mac, binary, files={"pkg/dep.so": other}))


def test_what_the_app_store_may_refuse(mac, sound):
    bundle = mac.extension(calls=(), platform="ios", minimum="13.0")
    assert_trips(wheel_of(mac, bundle), "app-packaging", "is a bundle", twin=sound, severity="warning")
    twice = wheel_of(mac, extension(mac), files={"pkg/_ext.abi3.so": extension(mac)})
    assert_trips(twice, "app-packaging", "the same framework", twin=sound, severity="warning")


def test_diff_tells_devices_from_the_simulator(mac, sound):
    new = wheel_of(mac, extension(mac, platform="ios-simulator", minimum="14.0"), SIMULATOR, version="2.0")
    changes = truewheel.diff(sound.parent, new.parent).changes
    assert [(one.action, one.name) for one in changes] == [("removed", "iOS arm64"), ("added", "iOS arm64 simulator")]
