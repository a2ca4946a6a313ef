"""WebAssembly side modules, which are Emscripten's shared libraries."""
