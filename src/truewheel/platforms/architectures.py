"""The names of architectures, which each system spells in its own way."""

_ALIASES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "i686": "x86", "i386": "x86"}
# What a configuration may call an architecture.
ARCHITECTURES = (*_ALIASES, "x64", "arm64", "x86", "armv7l", "ppc64le", "ppc64", "s390x", "riscv64", "loongarch64")


def common_name(arch: str) -> str:
    """Return an architecture's one name on all systems: `x64` for both `x86_64` and `amd64`."""
    return _ALIASES.get(arch, arch)
