"""A customer-support agent. Send it turns with `context={"customer": "ada"}`."""

from typing import Annotated

from msgspec import Meta

from turnfleet import Agent, App, ToolContext, ToolError, tool
from turnfleet.demo import shop


async def _own_order(ctx: ToolContext, order_id: str) -> shop.Order:
    """Who is asking comes from the caller's context, which the model can neither see nor be talked into changing."""
    if "customer" not in ctx.context:
        raise ToolError("No customer is signed in.")
    order = await shop.fetch(order_id)
    if order is None or order.customer != ctx.context["customer"]:
        raise ToolError(f"This customer has no order {order_id}.")  # the same for both, so that nothing leaks
    return order


@tool(read_only=True)
async def find_order(ctx: ToolContext, order_id: str) -> dict[str, str | int]:
    """Look up one of the customer's orders.

    Args:
        order_id: As printed on the receipt, such as A17.
    """
    order = await _own_order(ctx, order_id)
    return {"item": order.item, "refundable_cents": order.refundable_cents}


@tool(read_only=True)
async def track_parcel(ctx: ToolContext, order_id: str) -> str:
    """Ask the carrier where an order's parcel is."""
    return (await _own_order(ctx, order_id)).parcel


@tool(abort_siblings=True)  # if the refund fails, a notice in the same reply must not go out
async def refund(ctx: ToolContext, order_id: str, cents: Annotated[int, Meta(gt=0)]) -> str:
    """Refund all or part of an order, to the card that paid for it."""
    order = await _own_order(ctx, order_id)
    if ctx.idempotency_key not in order.refunds:  # a repeat of this call has the same key, and pays nothing more
        if cents > order.refundable_cents:
            raise ToolError(f"Only {order.refundable_cents} cents of this order are left to refund.")
        order.refunds[ctx.idempotency_key] = cents
    return f"Refunded ${order.refunds[ctx.idempotency_key] / 100:.2f}."


@tool
async def notify_warehouse(ctx: ToolContext, order_id: str, note: str) -> str:
    """Leave the warehouse a short note about an order."""
    (await _own_order(ctx, order_id)).warehouse_notes.append(note)
    return "The warehouse has the note."


support = Agent(
    "support",
    model="claude-sonnet-5-6",
    system=(
        "You are the support agent of a small tea shop. Look up an order and its parcel together. "
        "If a parcel is lost, offer a refund; once the customer agrees, refund it and notify the warehouse. "
        "Answer in one or two sentences of plain text."
    ),
    tools=[find_order, track_parcel, refund, notify_warehouse],
    max_steps=10,
)

app = App([support])
