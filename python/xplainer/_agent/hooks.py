"""The one way in which the agent gets between a script and what it calls.

Hooks go in together or not at all. An error in one takes them all out, and the call goes on.
"""

from __future__ import annotations

import _thread
import functools
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

from . import OPEN_WRAPPER_FILE, WRAPPER_FILE
from .stack import is_the_scripts, part_in_a_signal_handler

#: Takes the call's result, or FAILED. What it gives, unless None, replaces that result.
Leave = Callable[[Any], Any]
#: Takes the arguments and keywords of a call that is about to be made, and may change them.
Enter = Callable[[list[Any], dict[str, Any]], "Leave | None"]

FAILED = object()
INHERITED = object()


class ThreadState(_thread._local):
    at_work = False  # What the framework does meanwhile is for us, so no hook heeds it.


this_thread = ThreadState()


@functools.cache
def as_wrapper(code: CodeType, is_open: bool) -> CodeType:
    return code.replace(co_filename=OPEN_WRAPPER_FILE if is_open else WRAPPER_FILE)


def if_possible(action: Callable[..., Any], *arguments: Any) -> Any:
    """For a look at the script's own objects. What cannot be told of them stays unknown."""
    try:
        return action(*arguments)
    except Exception as error:
        if part_in_a_signal_handler(error):
            raise
        return None


class Hook:
    def __init__(self, hooks: Hooks, enter: Enter) -> None:
        self.attempt = hooks.attempt
        self.enter = enter
        self.failed = FAILED

    def __reduce__(self) -> tuple[object, ...]:
        """A function that is pickled by value leaves without us."""
        return bool, ()


class Hooks:
    def __init__(self, on_error: Callable[[BaseException], object]) -> None:
        self.on_error = on_error
        self.on = False
        #: True only to a compiler that traces a wrapper, which then sees a plain call.
        self.is_being_compiled: Callable[[], bool] = bool
        self.changes: list[tuple[Any, str, Any, Any]] = []  # Owner, name, theirs and ours.

    def attempt(self, action: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """All our code runs through here, so that no fault of ours can reach the script."""
        if not self.on or this_thread.at_work:
            return None
        try:
            this_thread.at_work = True
            return action(*arguments, **keywords)
        except BaseException as error:
            if is_the_scripts(error):
                raise
            self.remove()
            self.on_error(error)
            return None
        finally:
            this_thread.at_work = False

    def wrap(self, function: Any, enter: Enter, is_open: bool = False) -> Any:
        """A frame tracer follows the call only if it `is_open`."""
        hook, is_being_compiled = Hook(self, enter), self.is_being_compiled
        names = [name for name in functools.WRAPPER_ASSIGNMENTS if getattr(function, name, None)]

        # It uses no global, since that would be pickled with it.
        @functools.wraps(function, names)
        def hooked(*arguments: Any, **keywords: Any) -> Any:
            if is_being_compiled():
                return function(*arguments, **keywords)
            leave = None
            try:
                given = list(arguments)
                leave = hook and hook.attempt(hook.enter, given, keywords)
                result = function(*given, **keywords)
            except BaseException as error:
                if leave:
                    hook.attempt(leave, hook.failed)
                # So that the traceback has no line of ours.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise
            replacement = hook.attempt(leave, result) if leave else None
            return result if replacement is None else replacement

        wrapper: Any = hooked
        wrapper.__code__ = as_wrapper(wrapper.__code__, is_open)
        return wrapper

    def replace(self, owner: Any, name: str, ours: object) -> None:
        """It takes effect with `install`."""
        getattr(owner, name)  # A version that lacks it is not one that we know.
        self.changes.append((owner, name, vars(owner).get(name, INHERITED), ours))

    def around(self, owner: Any, name: str, enter: Enter, is_open: bool = False) -> None:
        ours = self.wrap(getattr(owner, name), enter, is_open)
        if isinstance(owner, ModuleType):
            ours.__module__ = owner.__name__  # Pickle looks for it there.
        self.replace(owner, name, ours)

    def before(self, owner: Any, name: str, hook: Callable[..., None]) -> None:
        self.around(owner, name, lambda arguments, keywords: hook(*arguments, **keywords))

    def install(self, plan: Callable[[], object]) -> None:
        """Makes the changes that `plan` asks for, once it has asked for them all."""
        first = len(self.changes)
        try:
            plan()
            for owner, name, _, ours in self.changes[first:]:
                setattr(owner, name, ours)
            self.on = True
        except BaseException as error:
            self.remove()
            if is_the_scripts(error):
                raise
            self.on_error(error)

    def restore(self, owner: Any, name: str) -> None:
        """Takes out one hook, unless the script has put something else in its place."""
        for each, called, theirs, ours in self.changes:
            if each is owner and called == name and vars(owner).get(name) is ours:
                if theirs is INHERITED:
                    delattr(owner, name)
                else:
                    setattr(owner, name, theirs)

    def remove(self) -> None:
        """Those that the script holds on to only pass their calls on."""
        self.on = False
        for owner, name, _, _ in reversed(self.changes):
            self.restore(owner, name)
        self.changes = []
