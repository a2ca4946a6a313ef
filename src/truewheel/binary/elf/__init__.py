"""ELF, the format of Linux programs and libraries, in 32 and 64 bits and both byte orders."""
