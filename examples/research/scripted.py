"""Stands in for Claude on one question. Its findings come from the tools' real results."""

import json

from turnfleet.testing import Call, Reply, Request

QUESTION = "Could Eastwick make all of its own electricity?"

_KEYWORDS = {
    "What would solar give?": "solar",
    "What would wind give?": "wind",
    "What would hydro give?": "hydro",
    "How much does the town use?": "demand",
}


def model(request: Request) -> Reply | str:
    return _lead(request) if request.prompt == QUESTION else _researcher(request)


def _lead(request: Request) -> Reply | str:
    if request.step == 0:
        return Reply(*(Call("delegate", {"agent": "researcher", "prompt": prompt}) for prompt in _KEYWORDS))
    findings = [json.loads(result.text) for result in request.results]
    return json.dumps({"answer": "Over a year, yes: 16 GWh against a demand of 14.", "findings": findings})


def _researcher(request: Request) -> Reply | str:
    if request.step == 0:
        return Reply(Call("search", {"words": _KEYWORDS[request.prompt]}))
    articles = json.loads(request.results[0].text)
    return json.dumps({"claim": " ".join(articles.values()), "sources": list(articles)})
