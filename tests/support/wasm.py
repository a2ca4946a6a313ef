"""Builds side modules with clang or with Emscripten, and runs them in the real Pyodide, without truewheel's code."""

import json
import os

from support import sources
from support.rigs import rig, run
from support.workshop import Workshop

PYTHONS = {"2024_0": "cp312", "2025_0": "cp313", "2026_0": "cp314", "2026_5": "cp315"}

_RUN = """
import fs from "node:fs";
const [folder, wheel, how, ...statements] = process.argv.slice(2);
globalThis.fetch = async (url) => { throw new Error(`refused: ${url}`); };
const { loadPyodide } = await import(`${folder}/pyodide.mjs`);
const pyodide = await loadPyodide({ indexURL: `${folder}/`, packageBaseUrl: `${folder}/`, packageCacheDir: "." });
const site = pyodide.runPython("import site; site.getsitepackages()[0]");
const outcomes = [];
if (how === "install") await pyodide.loadPackage(wheel, { errorCallback: (text) => outcomes.push(text) });
else pyodide.unpackArchive(new Uint8Array(fs.readFileSync(wheel)), "wheel", { extractDir: site });
for (const statement of statements) {
  try {
    outcomes.push(pyodide.runPython(`import importlib; importlib.invalidate_caches(); ${statement}`) ?? "ok");
  } catch (error) {
    outcomes.push(error.pyodide_fatal_error ? "fatal" : error.type ?? error.message);
  }
}
fs.writeFileSync("outcomes.json", JSON.stringify(outcomes));
process.exit();
"""


def runtime(abi):
    return rig("pyodide") / "node_modules" / abi


class WasmWorkshop(Workshop):
    abi = "2026_0"
    compiler = "clang"  # Or "emscripten".

    @property
    def default_tag(self):
        return f"{PYTHONS[self.abi]}-abi3-pyemscripten_{self.abi}_wasm32"

    def link(self, output, code, *flags, suffix=".c"):
        source = self.source(code, suffix)
        if self.compiler == "emscripten":
            programs = rig("emscripten") / "bin"
            command = (programs / ("emcc" if suffix == ".c" else "em++"), "-O1", "-w", "-sSIDE_MODULE", source)
            run(*command, *flags, "-o", output, env={"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"})
        else:
            options = ("--target=wasm32-unknown-emscripten", "-fPIC", "-fvisibility=default", "-O1", "-w")
            run("clang", *options, "-c", source, "-o", f"{source}.o")
            run("wasm-ld", "--experimental-pic", "-shared", f"{source}.o", *flags, "-o", output)
        return output

    def library(self, name="dep", code=None, *flags, calls=()):
        links = (self.libs / f"lib{callee}.so" for callee in calls)
        return self.link(self.output(f"lib{name}.so"), code or sources.function(name, calls=calls), *links, *flags)

    def extension(self, *flags, calls=("dep",), code=None, name="_ext", suffix=".c"):
        declarations = "".join(f"int {callee}(void);" for callee in calls)
        code = code or sources.extension(" + ".join(f"{callee}()" for callee in calls) or "7", declarations, name)
        output = self.output(f"{name}.so", self.build / self.fresh("ext").name)
        return self.link(output, code, *(self.libs / f"lib{callee}.so" for callee in calls), *flags, suffix=suffix)

    def wheel(self, extension, files=None, tag=None, **options):
        return self.pack({"pkg/__init__.py": "", "pkg/_ext.so": extension, **(files or {})}, tag, **options)

    def outcomes(self, wheel, *statements, how="unpack"):
        """What each statement gives: a value, "ok", an exception's type or "fatal". Errors in installing go first."""
        folder = self.fresh("node")
        folder.mkdir()
        (folder / "run.mjs").write_text(_RUN)
        statements = statements or ("import pkg._ext", "pkg._ext.value()")
        run("node", "run.mjs", runtime(self.abi), wheel, how, *statements, cwd=folder)
        return json.loads((folder / "outcomes.json").read_text())
