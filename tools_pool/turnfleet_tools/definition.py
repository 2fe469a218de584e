"""`@tool`: a typed function, with what the model and the scheduler need to know about it."""

import functools
import hashlib
import inspect
import math
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from turnfleet_broker.content import clean_text
from turnfleet_broker.errors import ConfigError
from turnfleet_broker.records import Traits, encode
from turnfleet_tools.context import ToolContext
from turnfleet_tools.functions import is_async, name_of
from turnfleet_tools.resources import Resource
from turnfleet_tools.signature import Signature
from turnfleet_tools.traits import Option, TraitRules

if TYPE_CHECKING:  # The defaults let a bare `Tool` mean any tool; `typing` has them only from Python 3.13.
    import typing_extensions

    P = typing_extensions.ParamSpec("P", default=...)
    R = typing_extensions.TypeVar("R", default=Any)
else:
    P = ParamSpec("P")
    R = TypeVar("R")


class ToolOptions(TypedDict, total=False):
    """The options of `@tool`. An `Option` is a bool, or a predicate on the call's validated input."""

    read_only: Option
    """No side effect: may start mid-stream, and may be run again."""
    concurrency_safe: Option | None
    """May run beside its neighbours. By default as `read_only`."""
    idempotent: Option | None
    """May be run again after a crash, with the same `ctx.idempotency_key`. By default as `read_only`."""
    approval: Option
    """Waits for `approve` or `deny`."""
    abort_siblings: Option
    """Its failure cancels the rest of its reply's calls."""
    interruptible: bool
    """If false, a cancelled turn lets it finish. True by default."""
    timeout: float
    """Seconds that a call may run; 120 by default."""
    pool: str
    """The pool of tool workers that runs it; "default" by default."""
    resources: Sequence[Resource[Any]]
    """What it gets through `ctx.resource`."""
    errand: bool
    """It is never offered to the model: the client, or the deletion of a conversation, calls it, maybe twice."""
    name: str | None
    """By default the function's name."""
    description: str | None
    """By default from the docstring."""


class Inputs(Protocol):
    @property
    def context_parameter(self) -> str | None: ...
    @property
    def description(self) -> str | None: ...
    @property
    def schema(self) -> dict[str, Any]: ...
    def parse(self, raw: bytes) -> dict[str, Any]: ...


class Tool(Generic[P, R]):
    """A function that a model may call. Calling the tool calls the function, so it is tested like one."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        read_only: Option = False,
        concurrency_safe: Option | None = None,
        idempotent: Option | None = None,
        approval: Option = False,
        abort_siblings: Option = False,
        interruptible: bool = True,
        timeout: float = 120.0,
        pool: str = "default",
        name: str | None = None,
        description: str | None = None,
        resources: Sequence[Resource[Any]] = (),
        errand: bool = False,
        read_inputs: Callable[[Callable[..., Any]], Inputs] = Signature,
    ) -> None:
        if name is None:
            name = name_of(function)
        options = {
            "read_only": read_only,
            "concurrency_safe": concurrency_safe,
            "idempotent": idempotent,
            "approval": approval,
            "abort_siblings": abort_siblings,
            "interruptible": interruptible,
        }
        try:
            _check_function(function)
            self.name = checked_name("name", name, longest=128)
            self.pool = checked_name("pool", pool, longest=64)
            self.timeout = checked_timeout(timeout)
            self._rules = TraitRules(self.name, options)
            self._signature = read_inputs(function)
            if not isinstance(resources, list | tuple) or not all(isinstance(each, Resource) for each in resources):
                raise ConfigError("resources must be a list of functions that are decorated with @resource")
            if not isinstance(description, str | None):
                raise ConfigError(f"description must be text, not {description!r}")
        except ConfigError as error:
            raise ConfigError(f"tool {name!r}: {error}") from error.__cause__

        self.resources, self.errand = tuple(resources), errand
        self.is_async = is_async(function)
        self.may_need_approval = approval is not False
        self.may_abort_siblings = abort_siblings is not False
        self.definition: dict[str, Any] = {
            "name": self.name,
            "description": clean_text(description or self._signature.description or self.name),
            "input_schema": self._signature.schema,
        }
        self.schema_digest = hashlib.blake2b(encode(self._signature.schema), digest_size=8).hexdigest()
        self._function: Callable[..., R] = function
        functools.update_wrapper(self, function, updated=())

    def parse(self, raw: bytes) -> dict[str, Any]:
        """The model's JSON as keyword arguments: validated, converted, with defaults. Raises `InvalidInput`."""
        return self._signature.parse(raw)

    def traits(self, arguments: dict[str, Any]) -> Traits:
        """How the call with these parsed arguments may be run."""
        return self._rules.traits(arguments)

    def invoke(self, ctx: ToolContext, arguments: dict[str, Any]) -> R:
        """Call the function with parsed arguments. An async tool returns its coroutine."""
        if parameter := self._signature.context_parameter:
            return self._function(**arguments, **{parameter: ctx})
        return self._function(**arguments)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function a tool, as `@tool`, `@tool(read_only=True)` or `tool(shop.refund, timeout=10)`.

    The schema comes from the signature, and the descriptions from the docstring. `ToolOptions` lists the options.
    """
    if function is None:
        return functools.partial(tool, **options)
    if unknown := sorted(options.keys() - ToolOptions.__optional_keys__):
        name = options.get("name") or name_of(function)
        raise ConfigError(
            f"tool {name!r}: unknown option {', '.join(unknown)}; there are {', '.join(ToolOptions.__annotations__)}"
        )
    return Tool(function, **options)


def _check_function(function: Callable[..., Any]) -> None:
    inner = inspect.unwrap(function)
    # Not a partial either: the model could override the keywords that it binds.
    if not inspect.isfunction(getattr(inner, "__func__", inner)):
        raise ConfigError(f"expected a function or a bound method, not {type(function).__name__}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError("a generator cannot be a tool; return the result, and report on the way with ctx.progress")


def checked_name(option: str, value: object, *, longest: int) -> str:
    if not isinstance(value, str) or not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{longest}}}", value):
        raise ConfigError(f"{option} must be 1 to {longest} of A-Z, a-z, 0-9, _ and -, not {value!r}")
    return value


def checked_timeout(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ConfigError(f"timeout must be a positive, finite number of seconds, not {value!r}")
    return float(value)
