"""Reads and writes the entitlements in a code signature.

Apple's TN3125 says which ones need a provisioning profile:
https://developer.apple.com/documentation/technotes/tn3125-inside-code-signing-provisioning-profiles
"""

import struct
from collections.abc import Mapping
from typing import Any

DISABLE_LIBRARY_VALIDATION = "com.apple.security.cs.disable-library-validation"

_HEADER = struct.Struct(">2I")
_MAGIC = 0xFADE7171


def parse(blob: bytes) -> dict[str, Any]:
    """Return the entitlements in a signature's XML part. A damaged part grants none."""
    if not blob:
        return {}
    import plistlib

    try:
        entitlements = dict(plistlib.loads(blob[_HEADER.size :], fmt=plistlib.FMT_XML))
        plistlib.dumps(entitlements)
    except Exception:  # plistlib passes on whatever its handlers raise.
        return {}
    return entitlements


def pack(entitlements: Mapping[str, Any]) -> bytes:
    """Return the signature's XML part for these entitlements."""
    import plistlib

    text = plistlib.dumps(dict(entitlements))
    return _HEADER.pack(_MAGIC, _HEADER.size + len(text)) + text


def is_restricted(name: str) -> bool:
    """Return whether macOS kills a program that claims this entitlement under an ad-hoc signature."""
    return not name.startswith("com.apple.security.")
