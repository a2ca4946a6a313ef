"""C sources that need no headers, so that any cross-compiler can build them."""

_EXTENSION = """
#ifdef _WIN32
#define IMPORT __declspec(dllimport)
#define EXPORT __declspec(dllexport)
#else
#define IMPORT
#define EXPORT __attribute__((visibility("default")))
#endif
%(declarations)s
EXPORT int value(void) { return %(expression)s; }

/* The few parts of the stable ABI that a module needs. */
struct method { const char *name; void *(*call)(void *, void *); int flags; const char *doc; };
struct module { __INTPTR_TYPE__ references; void *head[4]; const char *name, *doc; __INTPTR_TYPE__ size;
                struct method *methods; void *hooks[4]; };
IMPORT void *PyLong_FromLong(long);
IMPORT void *PyModule_Create2(struct module *, int);
static void *call_value(void *self, void *unused) { return PyLong_FromLong(value()); }
static struct method methods[] = {{"value", call_value, 4 /* METH_NOARGS */, 0}, {0}};
static struct module module = {1, {0}, "%(name)s", 0, -1, methods, {0}};
EXPORT void *PyInit_%(name)s(void) { return PyModule_Create2(&module, 3); }
"""

# Stands in for Python where there is none for the target: opens a library and prints what value() returns.
PROBE = """
#include <dlfcn.h>
#include <stdio.h>
void *PyLong_FromLong(long number) { return 0; }
void *PyModule_Create2(void *module, int version) { return 0; }
int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_NOW);
    if (!library) { fprintf(stderr, "%s\\n", dlerror()); return 1; }
    printf("%d\\n", ((int (*)(void))dlsym(library, "value"))());
    return 0;
}
"""


def extension(expression="dep()", declarations="int dep(void);", name="_ext"):
    """A Python module whose value() returns `expression`."""
    return _EXTENSION % {"expression": expression, "declarations": declarations, "name": name}


def function(name, value=42, calls=()):
    """`int name(void)`, which returns `value` plus the results of the functions that it calls."""
    declarations = "".join(f"int {callee}(void);\n" for callee in calls)
    return f"{declarations}int {name}(void) {{ return {' + '.join([str(value), *(f'{c}()' for c in calls)])}; }}\n"


# It crashes if two C++ runtimes share the numbers of their locale facets.
USES_LOCALES = """#include <locale>
#include <sstream>
extern "C" int f() {
  std::ostringstream stream;
  stream << 7.5;
  const char *text = "a";
  return std::use_facet<std::collate<char>>(stream.getloc()).transform(text, text + 1).size() + stream.str().size();
}
"""
