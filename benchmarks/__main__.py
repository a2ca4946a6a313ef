"""Usage: python -m benchmarks [NAME...]"""

import compileall
import os
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))  # The workloads are built with the tests' tools.

from benchmarks.scenarios import ALL  # noqa: E402

# An installer byte-compiles the peers. Nothing does that for an editable install.
compileall.compile_dir(REPOSITORY / "src", quiet=1)
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
by_name = {scenario.__name__: scenario for scenario in ALL}
if unknown := set(sys.argv[1:]) - by_name.keys():
    sys.exit(f"There is no {', '.join(sorted(unknown))}. The benchmarks are: {', '.join(by_name)}")
for name in sys.argv[1:] or by_name:
    print(by_name[name].__doc__, flush=True)
    by_name[name]()
