"""PE, the format of Windows programs and DLLs: x86, x64 and arm64."""
