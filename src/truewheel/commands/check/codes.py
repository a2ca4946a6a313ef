"""The codes that `check` can report and that can be ignored. docs/checks.md explains each."""

CODES = frozenset(
    """
    abi3 any-tag bad-binary bad-metadata bad-signature classifier cpu-level dependent-load-flags description
    direct-url duplicate-file duplicate-rpath entry-points executable-stack false-tag file-name foreign-binary
    libpython license-file local-version missing-library mixed-libc mixed-platforms narrow-tag no-binaries
    no-module-init no-policy not-executable old-runtime optional-library program-loader purelib pypi-metadata
    pypi-tag python-tag record release sdist-layout stray-rpath support symlink system-name tag-mismatch too-large
    undeclared-provider undefined-symbol unknown-library unknown-platform unknown-symbol unlicensed
    unreachable-library unrecorded wrong-arch wrong-platform zip-layout
    """.split()  # noqa: SIM905
)
