"""A C++20 extension over a CMake dependency, for each backend that compiles C++. It uses Python's real headers."""

from pathlib import Path

from support.compiled_project import write
from support.rigs import run

SHAPES = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project(shapes CXX)
add_library(shapes shapes.cpp)
target_compile_features(shapes PUBLIC cxx_std_20)
install(TARGETS shapes)
install(FILES shapes.h DESTINATION include)
file(WRITE ${CMAKE_BINARY_DIR}/shapes.pc "Name: shapes\\nDescription: x\\nVersion: 1\\n"
  "Cflags: '-I${CMAKE_INSTALL_PREFIX}/include'\\nLibs: '-L${CMAKE_INSTALL_PREFIX}/lib' -lshapes\\n")
install(FILES ${CMAKE_BINARY_DIR}/shapes.pc DESTINATION lib/pkgconfig)
""",
    "shapes.h": "#include <span>\n#include <string>\nstd::string describe(std::span<const double> sides);\n",
    "shapes.cpp": """#include "shapes.h"
#include <format>
#include <stdexcept>
std::string describe(std::span<const double> sides) {
    if (sides[0] < 0) throw std::domain_error("a side is negative");
    return std::format("{:.2f}", sides[0] * sides[1]);
}
""",
    "COPYING": "shapes' licence",
}
EXTENSION = """#include <Python.h>
#include <exception>
#include <shapes.h>
static PyObject *area(PyObject *, PyObject *arguments) {
    double sides[2];
    if (!PyArg_ParseTuple(arguments, "dd", sides, sides + 1)) return nullptr;
    try {
        return PyUnicode_FromString(describe(sides).c_str());
    } catch (const std::exception &error) {
        return PyErr_Format(PyExc_ValueError, "%s", error.what());
    }
}
static PyMethodDef methods[] = {{"area", area, METH_VARARGS, nullptr}, {}};
static PyModuleDef module = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "_area", .m_size = -1, .m_methods = methods};
PyMODINIT_FUNC PyInit__area() { return PyModule_Create(&module); }
"""
# The exception crosses from one library to another, which takes one C++ runtime for both.
TEST = """from area._area import area
assert area(1.5, 3) == "4.50"
try:
    area(-1, 1)
except ValueError as error:
    assert str(error) == "a side is negative"
else:
    raise AssertionError
"""
SETUP = """from setuptools import Extension, setup
abi3 = %s
limited = {"py_limited_api": True, "define_macros": [("Py_LIMITED_API", "0x030b0000")]} if abi3 else {}
extension = Extension("area._area", ["area.cpp"], libraries=["shapes"], extra_compile_args=["-std=c++20"], **limited)
setup(packages=["area"], ext_modules=[extension], options={"bdist_wheel": {"py_limited_api": "cp311"}} if abi3 else {})
"""
BACKENDS = {
    "setuptools": ("setuptools.build_meta", {"setup.py": SETUP % False, "MANIFEST.in": "graft shapes"}),
    "scikit-build-core": (
        "scikit_build_core.build",
        {
            "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20...4.2)
project(area CXX)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_library(SHAPES shapes REQUIRED)
find_path(SHAPES_INCLUDE shapes.h REQUIRED)
Python_add_library(_area MODULE WITH_SOABI area.cpp)
target_compile_features(_area PRIVATE cxx_std_20)
target_include_directories(_area PRIVATE ${SHAPES_INCLUDE})
target_link_libraries(_area PRIVATE ${SHAPES})
install(TARGETS _area DESTINATION area)
"""
        },
    ),
    "meson-python": (
        "mesonpy",
        {
            "meson.build": """project('area', 'cpp', default_options: ['cpp_std=c++20'])
python = import('python').find_installation(pure: false)
python.extension_module('_area', 'area.cpp', dependencies: dependency('shapes'), install: true, subdir: 'area')
python.install_sources('area/__init__.py', subdir: 'area')
"""
        },
    ),
}
PYPROJECT = """[build-system]
requires = ["%s"]
build-backend = "%s"
[project]
name = "area"
version = "1.0"
license = "MIT"
requires-python = ">=3.10"
[tool.truewheel]
test = "python {project}/tests/check_area.py"
%s
[tool.truewheel.deps.shapes]
path = "shapes"
license = "Zlib"
libs = ["shapes"]
"""


def make_project(backend="setuptools", settings="", *, is_abi3=False):
    project = Path("my project").absolute()
    module, files = BACKENDS[backend]
    write(project / "shapes", SHAPES)
    write(project, {"pyproject.toml": PYPROJECT % (backend, module, settings), "area.cpp": EXTENSION, **files})
    write(project, {"area/__init__.py": "", "tests/check_area.py": TEST})
    if is_abi3:
        write(project, {"setup.py": SETUP % True})
    if backend == "meson-python":  # Its sdist is what is committed.
        run("git", "init", "-q", cwd=project)
        run("git", "add", ".", cwd=project)
        run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "x", cwd=project)
    return project
