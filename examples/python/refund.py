"""A flow that asks an agent, waits for a person, and pays once."""

from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from stepkeep import Agent, Rejected, approve, flow, tool

ORDERS = {"A-1042": "2 mugs at 12.50 each; both arrived broken"}


class Owed(BaseModel):
    amount: Decimal
    reason: str


@tool(effect="read")
def look_up(order: str) -> str:
    """Tells what was ordered, and what went wrong."""
    return ORDERS[order]


@tool
async def pay(order: str, amount: Decimal) -> str:
    """Pays a refund."""
    with Path("ledger.txt").open("a") as ledger:
        ledger.write(f"{order} {amount}\n")
    return f"Paid {amount} for {order}."


clerk = Agent("clerk", role="You work out what a customer is owed.", tools=[look_up])


@flow
async def refund(order: str) -> str:
    """Refunds an order, once someone has approved the amount."""
    owed = await clerk.run(f"What is owed for order {order}?", output=Owed)
    try:
        await approve(f"Refund {owed.amount} for {order}? {owed.reason}")
    except Rejected:
        return "No refund."
    return await pay(order, owed.amount)
