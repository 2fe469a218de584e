"""An MCP server of the 2025 protocol on stdio, without the SDK: it starts at once, and can misbehave."""

import json
import os
import signal
import subprocess
import sys

OBJECT = {"type": "object"}
TOOLS = {
    name: {"name": name, "inputSchema": OBJECT, **fields}
    for name, fields in {
        "reply": {},
        "reject": {},
        "status": {"annotations": {"readOnlyHint": True}},
        "put": {"annotations": {"idempotentHint": True}},
        "hang": {},
        "ask": {},
        "crash": {},
        "crash_reading": {"annotations": {"readOnlyHint": True}},
        "grow": {},
        "spawn": {},
        "flood": {},
        "garble": {},
        "a.b": {},
        "a/b": {},
        "long" * 40: {},
        "either": {"inputSchema": {**OBJECT, "oneOf": [{"required": ["x"]}, {"required": ["y"]}]}},
        "odd_parameter": {"inputSchema": {**OBJECT, "properties": {"ids[]": {}}}},
        "broken_schema": {"inputSchema": {**OBJECT, "properties": {"x": {"type": "nonsense"}}}},
    }.items()
}
PAGE = 4

cancelled = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def say(id, value):
    send(id=id, result={"content": [{"type": "text", "text": json.dumps(value)}]})


def call(id, name, arguments, _meta):
    match name:
        case "reply":
            send(id=id, result=arguments)
        case "reject":
            send(id=id, error={"code": -32602, "message": "No such order."})
        case "status":
            say(id, {"pid": os.getpid(), "env": dict(os.environ), "args": sys.argv[1:], "cancelled": len(cancelled)})
        case "hang":
            note = {"progressToken": _meta["progressToken"], "progress": 1, "total": 2, "message": arguments["note"]}
            send(method="notifications/progress", params=note)
        case "ask":
            form = {"message": "Which colour?", "requestedSchema": {**OBJECT, "properties": {}}}
            send(id=f"for {id}", method="elicitation/create", params=form)
        case "crash" | "crash_reading":
            sys.exit(1)
        case "spawn":
            helper = subprocess.Popen(["sleep", "60"])
            say(id, [os.getpid(), helper.pid])
        case "flood":
            print("x" * arguments["bytes"], end="", flush=True)
        case "garble":
            print("Listening.")
            send(id=id, result={"content": [{"type": "text", "text": "cut \ud83d"}]})
        case "grow":
            TOOLS["new"] = {"name": "new", "inputSchema": OBJECT}
            send(method="notifications/tools/list_changed")
            say(id, "grown")
        case _:
            say(id, name)


for line in sys.stdin:
    match json.loads(line):
        case {"method": "initialize", "id": id}:
            about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "plain", "version": "1"}}
            send(id=id, result={"protocolVersion": "2025-11-25", **about})
        case {"method": "tools/list", "id": id, **rest}:
            end = int(rest.get("params", {}).get("cursor", 0)) + PAGE
            more = {"nextCursor": str(end)} if end < len(TOOLS) else {}
            send(id=id, result={"tools": [*TOOLS.values()][end - PAGE : end], **more})
        case {"method": "tools/call", "id": id, "params": params}:
            call(id, **params)
        case {"method": "notifications/cancelled", "params": params}:
            cancelled.append(params["requestId"])
        case {"method": _, "id": id}:
            send(id=id, error={"code": -32601, "message": "Method not found"})
        case {"result": answer, "id": id}:
            say(int(id.removeprefix("for ")), answer)

if "stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.pause()
