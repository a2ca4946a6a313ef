"""Times whole processes, and prints the results."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output_mb: float


def measure(*command, runs=5, env=None, statuses=(0,)):
    """The median of `runs` cold processes. `{out}` in the command or in `env` is a fresh folder for each."""
    samples = [_once(command, env, statuses) for _ in range(runs)]
    return Measured(*(statistics.median(values) for values in zip(*samples, strict=True)))


def in_turns(*works, runs):
    """The median run of each work. They take turns, so that a busy spell of the machine falls on all of them."""
    turns = [[work() for work in works] for _ in range(runs)]
    return [sorted(own, key=lambda measured: measured.seconds)[runs // 2] for own in zip(*turns, strict=True)]


def _once(command, env, statuses):
    with tempfile.TemporaryDirectory() as scratch:
        out, usage = Path(scratch, "out"), Path(scratch, "usage")
        words = [str(word).replace("{out}", str(out)) for word in command]
        # GNU time, because a child of this process would start with our memory on its account.
        timed = [shutil.which("time"), "-f", "%U %S %M", "-o", usage, *words]
        variables = {name: str(value).replace("{out}", str(out)) for name, value in (env or {}).items()}
        start = time.perf_counter()
        result = subprocess.run(timed, capture_output=True, text=True, cwd=scratch, env={**os.environ, **variables})
        seconds = time.perf_counter() - start
        if result.returncode not in statuses:
            raise SystemExit(f"{' '.join(words)} failed:\n{result.stdout}{result.stderr}")
        user, system, peak_kib = map(float, usage.read_text().split()[-3:])
        return seconds, user + system, peak_kib * 1024 / 1e6, sum(f.stat().st_size for f in out.glob("*.whl")) / 1e6


def show(label, measured):
    size = f"{measured.output_mb:8.2f} MB wheel" if measured.output_mb else ""
    times = f"{measured.seconds:8.3f} s {measured.cpu_seconds:7.2f} s CPU"
    print(
        f"  {label:<34}{times} {measured.peak_mb:6.0f} MB peak {size}",
        flush=True,
    )
    return measured


def compare(ours, peers):
    """`peers` maps names to measurements. The ratio is against the fastest."""
    show("truewheel", ours)
    for name, measured in peers.items():
        show(name, measured)
    name, best = min(peers.items(), key=lambda item: item[1].seconds)
    size = f", {ours.output_mb / best.output_mb:.3f}x its size" if ours.output_mb and best.output_mb else ""
    print(f"  => {best.seconds / ours.seconds:.2f}x as fast as {name}{size}", flush=True)
