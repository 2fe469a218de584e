"""A customer-support agent. Send it turns with `context={"customer": "ada"}`."""

from typing import Annotated

from msgspec import Meta

from turnfleet import Agent, Allow, App, Ask, Limits, Permissions, ToolCall, ToolContext, ToolError, tool
from turnfleet.demo import shop

REFUND_LIMIT_CENTS = 5000
"""What one customer may get back, in all their conversations together, without a supervisor."""


def dollars(cents: int) -> str:
    return f"${cents / 100:.2f}"


def _own_order(ctx: ToolContext, order_id: str) -> shop.Order:
    """Who is asking comes from the caller's context, which the model can neither see nor be talked into changing."""
    if "customer" not in ctx.context:
        raise ToolError("No customer is signed in.")
    order = shop.fetch(order_id)
    if order is None or order.customer != ctx.context["customer"]:
        raise ToolError(f"This customer has no order {order_id}.")  # the same for both, so that nothing leaks
    return order


@tool(read_only=True)
def find_order(ctx: ToolContext, order_id: str) -> dict[str, str | int]:
    """Look up one of the customer's orders.

    Args:
        order_id: As printed on the receipt, such as A17.
    """
    order = _own_order(ctx, order_id)
    with shop.books() as books:
        return {"item": order.item, "refundable_cents": books.refundable(order)}


@tool(read_only=True)
def track_parcel(ctx: ToolContext, order_id: str) -> str:
    """Ask the carrier where an order's parcel is."""
    return _own_order(ctx, order_id).parcel


@tool(
    abort_siblings=True,  # if the refund fails, a notice in the same reply must not go out
    interruptible=False,  # a cancel lets it finish, so nobody is left to wonder whether the money went out
)
def refund(ctx: ToolContext, order_id: str, cents: Annotated[int, Meta(gt=0)]) -> str:
    """Refund all or part of an order, to the card that paid for it."""
    order = _own_order(ctx, order_id)
    with shop.books() as books:
        if not books.has_refund(ctx.idempotency_key):  # a repeat of this call has the same key, and pays nothing more
            if cents > (left := books.refundable(order)):
                raise ToolError(f"Only {left} cents of this order are left to refund.")
            # Another conversation may have used up the allowance since the policy looked.
            if books.refunded_to(order.customer) + cents > REFUND_LIMIT_CENTS and not books.has_referral(ctx.call_id):
                raise ToolError("Nothing was paid: this refund now needs a supervisor. Call again to ask for one.")
            books.add_refund(ctx.idempotency_key, order, cents)
    ctx.progress("waiting for the bank")
    shop.wait_for_bank()
    return f"Refunded {dollars(cents)}."


@tool
def notify_warehouse(ctx: ToolContext, order_id: str, note: str) -> str:
    """Leave the warehouse a short note about an order."""
    order = _own_order(ctx, order_id)
    with shop.books() as books:
        books.add_warehouse_note(order, note)
    return "The warehouse has the note."


def refund_policy(ctx: ToolContext, call: ToolCall) -> Allow | Ask:
    """It is asked again after each write, so the second refund of a reply is judged with the first in the books."""
    if call.name != refund.name or "customer" not in ctx.context:
        return Allow()
    with shop.books() as books:  # not `ctx.state`, which a new conversation would start afresh
        total = books.refunded_to(ctx.context["customer"]) + call.input["cents"]
        if total <= REFUND_LIMIT_CENTS:
            return Allow()
        books.add_referral(call.id)  # if this call ever runs, a supervisor has approved it
    return Ask(f"this customer's refunds would come to {dollars(total)}; the limit is {dollars(REFUND_LIMIT_CENTS)}")


support = Agent(
    "support",
    model="claude-sonnet-5-6",
    system=(
        "You are the support agent of a small tea shop. Look up an order and its parcel together. "
        "If goods are lost or broken, offer a refund; once the customer wants it, refund and notify the warehouse. "
        "Answer in one or two sentences of plain text."
    ),
    tools=[find_order, track_parcel, refund, notify_warehouse],
    permissions=Permissions(can_use_tool=refund_policy),
    limits=Limits(idle_timeout=180),
    max_steps=10,
)

app = App([support])
