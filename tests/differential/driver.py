"""Runs on a Linux machine, on Python 3.8 or later. It does each job in a new process, and prints the result.

A job is a program to run, or Python modules whose `value()` to call. It imports little, since it starts very often.
"""

import os
import sys

SECONDS = 60


def call_modules(modules):
    loaded = [__import__(name, fromlist=["value"]) for name in modules]
    print(*(module.value() for module in loaded), flush=True)


def run_program(emulator, command):
    if not emulator:
        os.execv(command[0], command)
    if not os.access(command[0], os.X_OK):
        raise PermissionError(command[0])
    with open(command[0], "rb") as file:
        content = file.read()
    real_execv = os.execv
    # As binfmt_misc would, start in the emulator whatever a launcher starts.
    os.execv = lambda path, arguments: real_execv(emulator[0], [*emulator, path, *arguments[1:]])
    if content.startswith(b"#!" + os.fsencode(sys.executable)):
        sys.argv = command
        exec(content, {"__name__": "__main__", "__file__": command[0]})
    os.execv(command[0], command)


def outcome(emulator, kind, arguments):
    reading, writing = os.pipe()
    if not os.fork():
        os.dup2(writing, 1)
        os.dup2(writing, 2)
        __import__("_signal").alarm(SECONDS)
        try:
            if kind == "program":
                run_program(emulator, arguments)
            else:
                call_modules(arguments)
        except BaseException as error:
            print(f"{type(error).__name__}: {error}", flush=True)
            os._exit(1)
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        output = pipe.read().decode(errors="replace")
    _, status = os.wait()
    return (os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)), output


if __name__ == "__main__":
    emulator, jobs = eval(sys.argv[1])
    print(ascii([outcome(emulator, *job) for job in jobs]))
