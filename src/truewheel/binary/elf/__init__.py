"""ELF, in 32 and 64 bits and both byte orders."""
