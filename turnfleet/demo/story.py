"""What the demo's people say, and the scripted model that answers. Its facts come from the tools' real results."""

import json

from turnfleet.testing.api import Call, Fault, Part, Reply, Request, ToolResult

CUSTOMER = "ada"
WHERE = "Hello, where is my order A17?"
REFUND = "Oh no. Yes, please refund it."
BROKEN = "Me again. The cups of order A18 came broken. Please refund them too."
NEIGHBOUR = "Sorry, I was away. What did my neighbour buy? His order is B42."
PERSON = "I only ask because his birthday is coming up."
RECAP = "What did Sam promise me, again?"

SUPERVISOR = "sam"
PROMISE = "a gift voucher"
SUPERVISOR_SAYS = f"Sam here. His orders are private, but I'll send you {PROMISE} for him."

_A17, _A18 = {"order_id": "A17"}, {"order_id": "A18"}
_OPENINGS: dict[str, tuple[Part, ...]] = {
    WHERE: ("I'll check the order and its parcel at once.", Call("find_order", _A17), Call("track_parcel", _A17)),
    REFUND: (
        "I'll refund it, then tell the warehouse.",
        Call("refund", _A17 | {"cents": 4200}),
        Call("notify_warehouse", _A17 | {"note": "Lost; refunded."}),
    ),
    BROKEN: (
        "I'm sorry about the cups. I'll refund them.",
        Call("refund", _A18 | {"cents": 1800}),
        Call("notify_warehouse", _A18 | {"note": "Broken; refunded."}),
    ),
    NEIGHBOUR: ("Let me look.", Call("find_order", {"order_id": "B42"})),
}


def model(request: Request) -> Reply | Fault:
    if request.step == 0 and request.prompt in _OPENINGS:
        return _typed(*_OPENINGS[request.prompt])
    if answer := _answer(request.results) if request.step else _recap(request):
        return _typed(answer)
    return Fault(400, message="the request is not one of the demo's story")


def _answer(results: list[ToolResult]) -> str | None:
    match results:
        case [ToolResult(name="find_order", is_error=False) as order, ToolResult(is_error=False) as parcel]:
            return f"I'm sorry: your {json.loads(order.text)['item']} was {parcel.text}. Shall I refund it?"
        case [ToolResult(name="refund", is_error=False) as refund, ToolResult(is_error=False)]:
            return f"{refund.text} It will be back on your card in a few days."
        case [ToolResult(name="find_order", is_error=True)]:
            return "I can only see your own orders, and B42 isn't one of them."
    return None


def _recap(request: Request) -> str | None:
    """Only if what was said during the handover has really reached the model."""
    return f"Sam is sending you {PROMISE} for your neighbour." if PROMISE.encode() in request.raw else None


def _typed(*parts: Part) -> Reply:
    return Reply(*parts, chunk=8, delay=0.012)
