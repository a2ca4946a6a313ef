"""Follows a function's branches and calls, to see whether it runs an instruction of a given level.

No value is tracked, so any branch may be a test of the CPU unless its shape says otherwise.
"""

import re
from collections import deque
from typing import NamedTuple

from truewheel.binary.x86 import decoder
from truewheel.binary.x86.decoder import Block
from truewheel.binary.x86.program import Program, Start

_DEEPEST_CALL = 12
_CALLS = (decoder.CALL, decoder.CALL_SLOT, decoder.CALL_UNKNOWN)
_JUMPS = (decoder.JUMP, decoder.JUMP_SLOT)

# Imports after which nothing works on any CPU.
_FATAL = re.compile(
    r"abort|__stack_chk_fail|__assert_(fail|rtn)|_wassert|_invalid_parameter_noinfo_noreturn|_invoke_watson"
    r"|_?Py_FatalError\w*|_ZSt\d+__throw_.*|_ZSt9terminatev|__cxa_throw_bad_array_new_length|\?_X\w+@std@@.*"
)
# Imports that may carry on elsewhere, or make an illegal instruction harmless.
_DIVERTS = re.compile(
    r"_{0,2}(quick_)?[Ee]xit|ExitProcess|_?w?exec[lv]p?e?|_{0,2}(sig)?longjmp(_chk)?|__cxa_(re)?throw|_Unwind_Resume"
    r"|_CxxThrowException|RaiseException|signal|sigaction|AddVectoredExceptionHandler"
)
# Imports that fail only for want of memory or by a bug. The first kind returns a pointer, the second 0.
_RETURNS_POINTER = re.compile(
    r"[cm]alloc|PyMem_\w+alloc|PyModule_(Create2|GetDict|GetState)|PyErr_NewException\w*|PyType_From\w+"
    r"|Py(Dict|List|Tuple|Capsule)_New|Py(Unicode|Bytes|Long|Float)_(Intern)?From\w+"
)
_RETURNS_ZERO = re.compile(r"PyModule_Add\w*|PyType_Ready|PyDict_SetItem(String)?")
# Copies of the result, and then its test. Code that is not optimised tests the copy.
_TESTS_POINTER = re.compile(
    rb"(?:[\x48\x49]\x89(?:[\x01-\x03\x06\x07\xc1-\xc7]|[\x41-\x43\x45-\x47].|\x44\x24.|\x04\x24|\x05....)"
    rb"|[\x48\x4c]\x8b(?:[\xd8\xe0\xe8\xf0\xf8]|[\x0d\x15]....))*"
    rb"\x48\x85\xc0|\x48\x89\x45(.)\x48\x83\x7d\1\x00|\x48\x89\x44\x24(.)\x48\x83\x7c\x24\2\x00",
    re.DOTALL,
)
_TESTS_STATUS = re.compile(rb"\x85\xc0|\x83\xf8\x00")
# Whether a branch is taken after such a test, by its condition code.
_TAKEN_FOR_POINTER = {0x4: False, 0x5: True}
_TAKEN_FOR_ZERO = {0x4: True, 0x5: False, 0x8: False, 0x9: True, 0xC: False, 0xD: True}
# A 64-bit value against zero, a reference count, or a result against -1. Features are tested by bit, or as an int.
_CHECKS_ERROR = re.compile(
    rb"[\x48\x4d]\x85[\xc0\xc9\xd2\xdb\xe4\xed\xf6\xff]|[\x48\x49]\x83[\x38-\x3f\x78-\x7f\xb8-\xbf\xf8-\xff].*\x00"
    rb"|[\x48\x49]\x83[\x28-\x2f]\x24?\x01|[\x48\x49]\xff[\x08-\x0f]\x24?|\x83\xf8\xff",
    re.DOTALL,
)
_SIGN_CONDITIONS = (0x8, 0x9)
_TESTS_REASON = b"\x83\xfa\x01"  # `DllMain` asks whether it is called because the DLL is being loaded.


class Hit(NamedTuple):
    """An instruction of the level that was looked for."""

    address: int
    may_be_guarded: bool  # A test of the CPU may keep it from running, if the file has such a test at all.


class _Outcome(NamedTuple):
    """How a function ends on a CPU that is too old. With no field set, it aborts."""

    returns: bool = False
    diverts: bool = False
    dies_at: int = 0


_RETURNS, _DIVERTED = _Outcome(returns=True), _Outcome(diverts=True)


class Walk:
    """One search from one start. It gives up, with no hit, once it has looked at `blocks` blocks."""

    def __init__(self, program: Program, start: Start, level: int, blocks: int) -> None:
        self._program = program
        self._start = start
        self._level = level
        self._outcomes: dict[int, _Outcome] = {}
        self.blocks_left = blocks

    def unavoidable(self) -> Hit | None:
        """Return a hit if the function cannot return without one, whichever way its branches go."""
        outcome = self._outcome(self._start.address, 0)
        if not outcome.dies_at:
            return None
        # The search of a callee ended at its first return. Another of its paths might throw, or start another program.
        returning = [address for address, outcome in self._outcomes.items() if outcome.returns]
        return Hit(outcome.dies_at, may_be_guarded=self._may_divert(returning))

    def likely(self, *, passes_tests: bool) -> Hit | None:
        """Return a hit that lies behind branches, but not where code that is chosen at run time would.

        Such code is in a function of its own, or behind a test of some bits. So no call is followed after a branch
        that may be such a test. Without `passes_tests`, nothing is.
        """
        guarded = None
        # An address, its depth of calls, whether a branch was passed, one that may test the CPU, or one and a call.
        queue = deque([(self._start.address, 0, False, False, False)])
        seen = set()
        while queue and self.blocks_left > 0:
            address, depth, has_branched, may_have_asked, is_aside = queue.popleft()
            if (address, may_have_asked or is_aside) in seen:
                continue
            seen.add((address, may_have_asked or is_aside))
            block = self._visit(address)
            if self._is_hit(block):
                if not (may_have_asked or is_aside):
                    return Hit(block.last, may_be_guarded=False)
                guarded = guarded or Hit(block.last, may_be_guarded=True)
                continue
            if block.kind == decoder.BRANCH and not self._is_runtimes(block, depth):
                has_branched, may_have_asked = True, may_have_asked or not _checks_error(block)
                if may_have_asked and not passes_tests:
                    continue
            for successor, is_call in self._successors(block):
                if not is_call:
                    queue.append((successor, depth, has_branched, may_have_asked, is_aside))
                elif not may_have_asked:
                    queue.append((successor, depth + (block.kind in _CALLS), has_branched, False, has_branched))
        return guarded

    def _outcome(self, function: int | str, depth: int) -> _Outcome:
        if isinstance(function, str):
            if _FATAL.fullmatch(function):
                return _Outcome()
            return _DIVERTED if _DIVERTS.fullmatch(function) else _RETURNS
        if function not in self._outcomes:
            self._outcomes[function] = _RETURNS  # What a recursive call gets.
            if depth < _DEEPEST_CALL:
                self._outcomes[function] = self._search(function, depth)
        return self._outcomes[function]

    def _search(self, function: int, depth: int) -> _Outcome:
        """Look for a path out of a function that has no hit on it. Whatever cannot be followed counts as one."""
        dies_at = 0
        stack, seen = [function], set()
        while stack:
            if (address := stack.pop()) in seen:
                continue
            seen.add(address)
            if self.blocks_left <= 0:
                return _RETURNS
            outcome, successors = self._step(self._visit(address), depth)
            if outcome.returns or outcome.diverts:
                return outcome
            dies_at = dies_at or outcome.dies_at
            stack += successors
        return _Outcome(dies_at=dies_at)

    def _step(self, block: Block, depth: int) -> tuple[_Outcome, tuple[int, ...]]:
        """Return how the path ends at this block, or else where in the function it goes on."""
        if self._is_hit(block):
            return _Outcome(dies_at=block.last), ()
        if block.kind <= decoder.V4:
            return _Outcome(), (block.end,)
        if block.kind == decoder.BRANCH:
            return _Outcome(), (block.target, block.end)
        if block.kind == decoder.JUMP:
            return _Outcome(), (block.target,)
        if block.kind == decoder.JUMP_SLOT:
            return self._outcome(self._program.callee(block), depth + 1), ()
        if block.kind not in _CALLS:
            return (_Outcome() if block.kind == decoder.TRAP else _RETURNS), ()
        callee = self._program.callee(block)
        if not (outcome := self._outcome(callee, depth + 1)).returns:
            return outcome, ()
        if not self._comes_back(block):
            return _DIVERTED, ()
        return _Outcome(), (self._after_success(callee, block.end),)

    def _after_success(self, callee: int | str, address: int) -> int:
        """Return where a function goes on after a call, past the check for a failure that does not happen."""
        block = self._program.block(address)
        if isinstance(callee, str) and block.kind == decoder.BRANCH:
            before, taken = block.code[: block.last - address], None
            if _RETURNS_POINTER.fullmatch(callee) and _TESTS_POINTER.fullmatch(before):
                taken = _TAKEN_FOR_POINTER.get(_condition(block))
            elif _RETURNS_ZERO.fullmatch(callee) and _TESTS_STATUS.fullmatch(before):
                taken = _TAKEN_FOR_ZERO.get(_condition(block))
            if taken is not None:
                return block.target if taken else block.end
        return address

    def _may_divert(self, functions: list[int]) -> bool:
        """Return whether any path from these functions may go on elsewhere than after the call."""
        seen = set(functions)
        for address in functions:
            if self.blocks_left <= 0:
                return True
            block = self._visit(address)
            if isinstance(callee := self._program.callee(block), str) and _DIVERTS.fullmatch(callee):
                return True
            for successor, _ in self._successors(block):
                if successor not in seen:
                    seen.add(successor)
                    functions.append(successor)
        return False

    def _successors(self, block: Block) -> list[tuple[int, bool]]:
        """Return each address that a block may lead to, and whether it is in another function."""
        if block.kind <= decoder.V4:
            return [(block.end, False)]
        if block.kind == decoder.BRANCH:
            return [(block.end, False), (block.target, self._is_function(block.target))]
        if block.kind not in (*_CALLS, *_JUMPS):
            return []
        callee = self._program.callee(block)
        successors = []
        if isinstance(callee, int):
            is_local_jump = block.kind == decoder.JUMP and callee == block.target and not self._is_function(callee)
            successors.append((callee, not is_local_jump))
        elif _FATAL.fullmatch(callee) or _DIVERTS.fullmatch(callee):
            return []
        if block.kind in _CALLS and self._comes_back(block):
            successors.append((block.end, False))
        return successors

    def _comes_back(self, call: Block) -> bool:
        """Return whether the function goes on after a call. If not, what follows is padding and another function."""
        following = self._program.next_function(call.end)
        return following is None or following >= self._program.block(call.end).end

    def _is_function(self, address: int) -> bool:
        return self._program.next_function(address) == address

    def _is_runtimes(self, branch: Block, depth: int) -> bool:
        """Return whether a branch only belongs to the protocol by which Windows starts a file."""
        runtime_depth = self._start.runtime_depth
        return depth < runtime_depth or (depth == runtime_depth > 0 and branch.test == _TESTS_REASON)

    def _is_hit(self, block: Block) -> bool:
        return self._level <= block.kind <= decoder.V4

    def _visit(self, address: int) -> Block:
        self.blocks_left -= 1
        return self._program.block(address)


def _condition(branch: Block) -> int:
    """Return a conditional jump's condition code."""
    return branch.code[-5 if branch.end - branch.last > 4 else -2] & 0xF


def _checks_error(branch: Block) -> bool:
    if _CHECKS_ERROR.fullmatch(branch.test):
        return True
    return branch.code.startswith(b"\x85\xc0") and branch.test == b"\x85\xc0" and _condition(branch) in _SIGN_CONDITIONS
