"""A small project with an extension over one native dependency, for each backend."""

from pathlib import Path

from support import sources
from support.rigs import rig, run, tool

CMAKE = """cmake_minimum_required(VERSION 3.16)
project(tiny C)
set(ANSWER 1 CACHE STRING "")
add_library(tiny tiny.c)
target_compile_definitions(tiny PRIVATE ANSWER=${ANSWER})
install(TARGETS tiny RUNTIME DESTINATION bin LIBRARY DESTINATION lib64 ARCHIVE DESTINATION lib64)
install(FILES tiny.h DESTINATION include/tiny4)
file(WRITE ${CMAKE_BINARY_DIR}/tiny.pc "Name: tiny\\nDescription: x\\nVersion: 4.1\\n"
  "Cflags: -I${CMAKE_INSTALL_PREFIX}/include/tiny4\\nLibs: -L${CMAKE_INSTALL_PREFIX}/lib64 -ltiny\\n")
install(FILES ${CMAKE_BINARY_DIR}/tiny.pc DESTINATION lib64/pkgconfig)
"""
RECIPE = """
[tool.truewheel.deps.tiny]
version = "4.1"
path = "tiny"
license = "Zlib"
license-files = ["COPYING"]
libs = ["tiny"]
cmake = { ANSWER = 42 }
env = { TINY_LIBS = "{libs}" }
contains.inner = { license = "MIT", license-files = ["INNER"] }
"""
EXTENSION = sources.extension("tiny() + OFFSET", "#include <tiny.h>", "demo")
BACKENDS = {
    "setuptools": {
        "setup.py": "from setuptools import *; setup(py_modules=[], ext_modules=[Extension('demo', ['demo.c'], libraries=['tiny'])])",
        "MANIFEST.in": "graft tiny",
    },
    "scikit-build-core": {
        "CMakeLists.txt": """cmake_minimum_required(VERSION 3.18)
            project(demo C)
            find_library(TINY tiny PATH_SUFFIXES lib64 REQUIRED)
            add_library(demo MODULE demo.c)
            set_target_properties(demo PROPERTIES PREFIX "")
            target_link_libraries(demo ${TINY})
            install(TARGETS demo DESTINATION .)"""
    },
    "meson-python": {
        "meson.build": """project('demo', 'c')
import('python').find_installation(pure: false).extension_module('demo', 'demo.c', dependencies: dependency('tiny'), install: true)"""
    },
    "maturin": {
        "Cargo.toml": '[package]\nname = "demo"\nversion = "1.0.0"\nedition = "2021"\n[lib]\ncrate-type = ["cdylib"]\n'
        '[dependencies]\npyo3-ffi = { version = "0.30", features = ["abi3-py310"] }\n[package.metadata]\n',
        "../Cargo.toml": '[workspace]\nmembers = ["project"]\nresolver = "2"\n',
        "src/lib.rs": """use pyo3_ffi::*; use std::ptr::null_mut;
            #[link(name = "tiny")] extern "C" { fn tiny() -> i32; }
            unsafe extern "C" fn value(_: *mut PyObject, _: *mut PyObject) -> *mut PyObject { PyLong_FromLong(tiny().into()) }
            #[no_mangle] pub unsafe extern "C" fn PyInit_demo() -> *mut PyObject {
                let call = PyMethodDefPointer { PyCFunction: value };
                let method = PyMethodDef { ml_name: c"value".as_ptr(), ml_meth: call, ml_flags: METH_NOARGS, ml_doc: null_mut() };
                PyModule_Create(Box::leak(Box::new(PyModuleDef {
                    m_base: PyModuleDef_HEAD_INIT, m_name: c"demo".as_ptr(), m_doc: null_mut(), m_size: -1,
                    m_methods: Box::leak(Box::new([method, PyMethodDef::zeroed()])).as_mut_ptr(),
                    m_slots: null_mut(), m_traverse: None, m_clear: None, m_free: None })))
            }""",
    },
}


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def tiny(folder, offset=0):
    header = f"int tiny(void);\n#define OFFSET {offset}\n"
    files = {"CMakeLists.txt": CMAKE, "tiny.c": "int tiny(void) { return ANSWER; }", "tiny.h": header}
    write(folder, {**files, "COPYING": "tiny's licence", "INNER": "inner's licence"})
    return folder


def make_project(backend="setuptools", recipe=RECIPE, settings=""):
    project = Path("workspace/project").absolute()
    tiny(project / "tiny")
    head = f"""[build-system]\nrequires = ["truewheel", "{backend}"]\nbuild-backend = "truewheel.backend"
[project]\nname = "demo"\nversion = "1.0"\nlicense = "MIT"
[tool.truewheel]\nbackend = "{backend}"\ntest = "python -c 'import demo; assert demo.value() == 42'"\n{settings}\n"""
    write(project, {"pyproject.toml": head + recipe, "demo.c": EXTENSION, **BACKENDS[backend]})
    if backend == "maturin":
        rig("crates"), tool("cargo")
    if backend == "meson-python":  # Its sdist is what is committed.
        for step in (
            ["init", "-q"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "x"],
        ):
            run("git", *step, cwd=project)
    return project
