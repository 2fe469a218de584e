"""Whether the API accepts this machine's key. Asking for a model's description costs nothing."""

from collections.abc import Collection

import anthropic

from turnfleet.cli.checks.finding import Finding
from turnfleet_worker.options import Compaction

_SECONDS = 10


async def check_key(models: Collection[str], coordinator_runs: bool) -> Finding:
    try:
        async with anthropic.AsyncAnthropic(max_retries=0, timeout=_SECONDS) as api:
            if api.api_key or api.auth_token or api.credentials:
                return await _ask(api, sorted(models or [Compaction().model]))
    except anthropic.AnthropicError as error:
        return Finding("key", "failure", f"the credentials cannot be loaded: {error}", "Set ANTHROPIC_API_KEY.")
    advice = "Set ANTHROPIC_API_KEY. Only coordinators need it, so elsewhere add `--skip key`."
    return Finding("key", "warning" if coordinator_runs else "failure", "there is none here", advice)


async def _ask(api: anthropic.AsyncAnthropic, models: list[str]) -> Finding:
    host = api.base_url.host or "the API"  # the rest of the URL may hold a password, and an error's text the key
    for model in models:
        try:
            await api.models.retrieve(model)
        except (anthropic.AuthenticationError, anthropic.PermissionDeniedError) as error:
            advice = "Put a valid key in ANTHROPIC_API_KEY, and restart the coordinators."
            return Finding("key", "failure", f"{host} refuses it (HTTP {error.status_code})", advice)
        except anthropic.NotFoundError:
            advice = (
                "Check the model's id and ANTHROPIC_BASE_URL. If a proxy passes on only messages, add `--skip key`."
            )
            return Finding("key", "failure", f"{host} does not know the model {model}", advice)
        except anthropic.APIStatusError as error:
            return Finding("key", "warning", f"{host} answers HTTP {error.status_code}", "Try again later.")
        except anthropic.APIError:
            advice = "Check ANTHROPIC_BASE_URL, the proxy and the network, and that the key has no stray character."
            return Finding("key", "failure", f"{host} cannot be reached", advice)
    return Finding("key", "ok", f"{host} accepts it for {', '.join(models)}")
