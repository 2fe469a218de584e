"""`arq_tool`: a function that an arq worker runs, as a tool."""

import functools
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from turnfleet.jobs.queue import JobRequest, Serializer, connection_to
from turnfleet_broker.errors import ConfigError
from turnfleet_tools.context import ToolContext, ToolError
from turnfleet_tools.definition import Tool, ToolOptions, tool


def arq_tool(
    function: Callable[..., Any],
    /,
    *,
    redis_url: str,
    queue: str = "arq:queue",
    job: str | None = None,
    serializer: Serializer = json,
    from_context: Sequence[str] = (),
    **options: Unpack[ToolOptions],
) -> Tool:
    """A tool that enqueues `function` and waits for its result. Other keywords are the options of `@tool`.

    Args:
        function: Gives the name, schema and description. It is never called here, so a stub will do.
        redis_url: The Redis that the arq worker reads.
        job: The name that the arq worker knows it by, if that is not the function's.
        serializer: Has `dumps` and `loads` to match the worker's. `pickle`, arq's default, lets anyone who can
            write to that Redis run code in the tool worker.
        from_context: Parameters that are filled in from the caller's `context`, and hidden from the model.
    """
    if not inspect.isfunction(function):
        raise ConfigError(f"arq_tool takes the function itself, or a stub of it, not {function!r}")
    if not (isinstance(redis_url, str) and redis_url.startswith(("redis://", "rediss://", "unix://"))):
        raise ConfigError(f"tool {function.__name__!r}: redis_url must start with redis://, rediss:// or unix://")
    signature = _tool_signature(function, from_context)
    context_parameter = next(iter(signature.parameters))
    connection = connection_to(redis_url)

    @functools.wraps(function)
    async def enqueue(**arguments: Any) -> object:
        ctx: ToolContext = arguments.pop(context_parameter)
        if missing := [name for name in from_context if name not in ctx.context]:
            raise ToolError(f"Did not run: the caller's context lacks {', '.join(missing)}.")
        request = JobRequest(
            id=f"turnfleet:{ctx.idempotency_key}",
            function=job or function.__qualname__,
            arguments=arguments | {name: ctx.context[name] for name in from_context},
            queue=queue,
            serializer=serializer,
            expires=made.timeout,
        )
        return await ctx.resource(connection).run(request)

    enqueue.__signature__ = signature  # type: ignore[attr-defined]
    options["resources"] = [connection]
    made: Tool = tool(enqueue, **options)
    return made


def _tool_signature(function: Callable[..., Any], hidden: Sequence[str]) -> inspect.Signature:
    """The function's parameters without the hidden ones, and with our context in the place of arq's."""
    parameters = list(inspect.signature(function).parameters.values())
    names = [parameter.name for parameter in parameters[1:]]
    if not parameters:
        problem = "an arq function takes arq's ctx first"
    elif isinstance(hidden, str) or not set(hidden) <= set(names):
        problem = f"from_context must be a list of its parameters, which are {', '.join(names)}"
    elif reserved := [name for name in names if name in ("self", "function") or name.startswith("_")]:
        problem = f"arq's enqueue_job would take the parameter {reserved[0]!r} for one of its own"
    else:
        context = inspect.Parameter(parameters[0].name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=ToolContext)
        return inspect.Signature([context, *(p for p in parameters[1:] if p.name not in hidden)])
    raise ConfigError(f"tool {function.__name__!r}: {problem}")
