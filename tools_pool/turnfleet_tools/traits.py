"""Decides how a call may be run, from options that are constants or predicates on its input."""

import inspect
import logging
from collections.abc import Callable, Mapping
from typing import Any

from turnfleet_broker.errors import ConfigError
from turnfleet_broker.records import Traits
from turnfleet_tools.functions import is_async

log = logging.getLogger("turnfleet")

Predicate = Callable[[dict[str, Any]], object]
Option = bool | Predicate

# The options that take a predicate, each with its answer if the predicate fails.
_CAUTIOUS = {
    "read_only": False,
    "concurrency_safe": False,
    "idempotent": False,
    "approval": True,
    "abort_siblings": True,
}
_AS_READ_ONLY = ("concurrency_safe", "idempotent")


class TraitRules:
    """One tool's options, checked. Raises `ConfigError`."""

    def __init__(self, tool: str, options: Mapping[str, Option | None]) -> None:
        self._tool = tool
        self._constants: dict[str, bool] = {}
        self._predicates: dict[str, Predicate] = {}
        for name, option in options.items():
            if isinstance(option, bool):
                self._constants[name] = option
            elif callable(option) and name in _CAUTIOUS:
                self._predicates[name] = _checked(name, option)
            elif option is not None or name not in _AS_READ_ONLY:
                allowed = "True, False or a predicate" if name in _CAUTIOUS else "True or False"
                raise ConfigError(f"{name} must be {allowed}, not {option!r}")
        self._fixed = None if self._predicates else self._evaluate({})

    def traits(self, arguments: dict[str, Any]) -> Traits:
        return self._fixed or self._evaluate(arguments)

    def _evaluate(self, arguments: dict[str, Any]) -> Traits:
        answers = self._constants | {name: self._ask(name, arguments) for name in self._predicates}
        return Traits(**dict.fromkeys(_AS_READ_ONLY, answers["read_only"]) | answers)

    def _ask(self, name: str, arguments: dict[str, Any]) -> bool:
        try:
            answer = self._predicates[name](dict(arguments))
            if inspect.iscoroutine(answer):  # From a lambda around an async function. It would count as true.
                answer.close()
                raise TypeError("a predicate cannot be async")
            return bool(answer)
        except Exception as error:
            # Only the type: the message may quote the input, which stays out of logs.
            log.warning("the %s predicate of tool %s raised %s", name, self._tool, type(error).__name__)
            return _CAUTIOUS[name]


def _checked(name: str, predicate: Predicate) -> Predicate:
    if is_async(predicate):
        raise ConfigError(f"the {name} predicate cannot be async")
    try:
        inspect.signature(predicate).bind({})
    except TypeError:
        raise ConfigError(f"the {name} predicate must take one argument, the call's input as a dict") from None
    except ValueError:
        pass  # Some builtins, such as itemgetter, have no signature.
    return predicate
