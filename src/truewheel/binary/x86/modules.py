"""Finds the functions that Python calls when it imports an extension module.

Defining modules: https://docs.python.org/3/c-api/extension-modules.html
"""

import re
from collections.abc import Iterator

from truewheel.binary.x86 import decoder
from truewheel.binary.x86.program import POINTER, Program, Start

_LOADS_ADDRESS = re.compile(rb"\x48\x8d[\x05\x0d\x3d](....)", re.DOTALL)  # `lea` into rax, rcx or rdi.
# Where `m_name` lies in a PyModuleDef. An object's header is longer in a free-threaded Python.
_NAME_OFFSETS = (40, 56)
_NAME_TO_SLOTS = 32
_SLOT_SIZE = 16
_FUNCTION_SLOTS = (1, 2, 84, 85)  # Py_mod_create and Py_mod_exec, and their numbers from Python 3.15.
_MOST_SLOTS = 32
_MOST_BLOCKS = 8


def module_starts(program: Program, module: str) -> Iterator[Start]:
    """Yield a module's init function, and the functions in the slots that it returns."""
    if hook := program.export(f"PyModExport_{module}"):
        yield Start(f"`PyModExport_{module}`", hook, module)
        yield from _slot_functions(program, _loaded_address(program, hook), module)
    if init := program.export(f"PyInit_{module}"):
        yield Start(f"`PyInit_{module}`", init, module)
        yield from _slot_functions(program, _slots_of(program, _definition(program, init)), module)


def _definition(program: Program, address: int) -> int:
    """Return the PyModuleDef that an init function hands to `PyModuleDef_Init` before it has branched, or 0."""
    for _ in range(_MOST_BLOCKS):
        block = program.block(address)
        if program.callee(block) == "PyModuleDef_Init":
            return _loaded_address(program, address)
        if block.kind == decoder.JUMP:
            address = block.target
        elif block.kind <= decoder.V4 or block.kind in (decoder.CALL, decoder.CALL_SLOT):
            address = block.end
        else:
            break
    return 0


def _slots_of(program: Program, definition: int) -> int:
    if definition:
        for offset in _NAME_OFFSETS:
            if program.pointer_at(definition + offset):
                return program.pointer_at(definition + offset + _NAME_TO_SLOTS)
    return 0


def _loaded_address(program: Program, address: int) -> int:
    """Return the last address that the block at `address` puts into a register, or 0."""
    loads = list(_LOADS_ADDRESS.finditer(program.block(address).code))
    return address + loads[-1].end() + int.from_bytes(loads[-1][1], "little", signed=True) if loads else 0


def _slot_functions(program: Program, slots: int, module: str) -> Iterator[Start]:
    if not slots:
        return
    for slot in range(slots, slots + _MOST_SLOTS * _SLOT_SIZE, _SLOT_SIZE):
        if not (number := program.number_at(slot, 2)):
            return
        if number in _FUNCTION_SLOTS:
            yield Start(f"the code that sets up the module `{module}`", program.pointer_at(slot + POINTER), module)
