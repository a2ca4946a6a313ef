"""The sizes past which input is refused. docs/limits.md states them for users."""

MIB = 1 << 20
GIB = 1 << 30

MEMBERS = 250_000
ZIP_DIRECTORY_BYTES = 64 * MIB
UNPACKED_BYTES = 64 * GIB
# The ratio only counts for large contents: small wheels of zeros or text are harmless.
EXPANSION_RATIO = 100
EXPANSION_EXEMPT_BYTES = 4 * GIB
TEXT_FILE_BYTES = 64 * MIB

TABLE_ENTRIES = 65_535
SYMBOLS = 4_000_000
UNPACKED_RELOCATIONS = 10_000_000
NAME_BYTES = MIB
# Names may overlap in a string table, so a small file can spell out far more text than it holds.
DECODED_NAME_BYTES = 256 * MIB
GRAPH_DEPTH = 2_000

# How long `verify` gives one import, unless told otherwise.
IMPORT_SECONDS = 120
