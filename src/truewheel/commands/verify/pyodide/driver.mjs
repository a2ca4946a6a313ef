// Usage: node driver.mjs REQUEST.json [PYTHON'S ARGUMENT...]
// Starts Pyodide, installs wheels, and takes steps until one fails. Each event is a line of JSON in the report file.
import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";

const request = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));
const report = (event) => fs.appendFileSync(request.report, `${JSON.stringify(event)}\n`);
const describe = (error) => String(error?.message ?? error);

// Pyodide would take what it lacks from a CDN, and users' machines may reach none.
globalThis.fetch = async (url) => { throw new Error(`nothing may be downloaded: ${url}`); };

const scratch = path.dirname(request.report);
const folder = request.runtime + path.sep;
const { loadPyodide } = await import(pathToFileURL(`${folder}pyodide.mjs`));
const pyodide = await loadPyodide({ indexURL: folder, packageBaseUrl: folder, packageCacheDir: scratch });
report({ python: pyodide.runPython("import platform; platform.python_version()"), pyodide: pyodide.version });
const site = pyodide.runPython("import site; site.getsitepackages()[0]");

// This is the way that micropip takes too. It opens every library of the wheel at once.
async function install(wheel) {
  const errors = [];
  await pyodide.loadPackage(wheel, { messageCallback: () => {}, errorCallback: (text) => errors.push(text) });
  if (errors.length) throw new Error(errors.at(-1));
}

const RUN_AS_PYTHON = `
import os, runpy, sys, traceback
status = 0
sys.dont_write_bytecode = True  # It would go into the project's folder.
# The interpreter has started already, so its own options are passed over.
while arguments and arguments[0].startswith("-") and arguments[0] not in ("-c", "-m"):
    del arguments[: 2 if arguments[0] in ("-W", "-X") else 1]
try:
    if arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], {"__name__": "__main__"})
    elif arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        sys.path.insert(0, os.path.dirname(os.path.abspath(arguments[0])))
        runpy.run_path(arguments[0], run_name="__main__")
except SystemExit as stop:
    status = int(stop.code or 0) if isinstance(stop.code, int | None) else print(stop.code, file=sys.stderr) or 1
except BaseException:
    status = traceback.print_exc() or 1
sys.stdout.flush()
status
`;

const INSTALLED_MODULES = `
" ".join(name for name, module in list(sys.modules.items()) if str(getattr(module, "__file__", "")).startswith(site))
`;

const actions = {
  install,
  unpack(wheel) {
    pyodide.unpackArchive(new Uint8Array(fs.readFileSync(wheel)), "wheel", { extractDir: site });
    pyodide.runPython("import importlib; importlib.invalidate_caches()");
  },
  import: (module) => pyodide.pyimport("importlib").import_module(module),
  load: (member) => pyodide.pyimport("ctypes").CDLL(`${site}/${member}`),
  test(project) {
    pyodide.FS.mkdirTree(project);
    pyodide.FS.mount(pyodide.FS.filesystems.NODEFS, { root: project }, project);
    const inProject = path.relative(fs.realpathSync(project), process.cwd());
    if (!inProject.startsWith("..")) pyodide.FS.chdir(path.join(project, inProject));
    const globals = pyodide.toPy({ arguments: process.argv.slice(3), site });
    process.exitCode = pyodide.runPython(RUN_AS_PYTHON, { globals });
    report({ modules: pyodide.runPython(INSTALLED_MODULES, { globals }).split(" ") });
  },
};

for (const [action, subject] of request.steps) {
  try {
    await actions[action](subject);
    report({ done: subject });
  } catch (error) {
    // After a failed load, the loader's tables are spoilt for every later one.
    report({ error: describe(error) });
    console.error(describe(error));
    process.exit(1);
  }
}
process.exit();
