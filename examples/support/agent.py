"""A shop's support agent: `stepkeep serve agent.py`."""

import os
from decimal import Decimal
from pathlib import Path

import httpx
from pydantic import BaseModel

from stepkeep import Agent, Approvers, Limits, ToolError, Tools, current_run, tool

SHOP_URL = os.environ.get("SHOP_URL", "http://127.0.0.1:8000")


class Order(BaseModel):
    id: str
    item: str
    paid: Decimal
    refunded: Decimal


def shop() -> httpx.AsyncClient:
    """It acts as the customer, so no prompt can talk it into another's orders."""
    headers = {"Authorization": f"Bearer {current_run().secrets['shop']}"}
    return httpx.AsyncClient(base_url=SHOP_URL, headers=headers, timeout=60)


@tool(effect="read")
async def my_orders() -> list[Order]:
    """Lists the customer's orders. Amounts are in euros."""
    async with shop() as client:
        response = await client.get("/api/orders")
    return [Order(**order) for order in response.raise_for_status().json()]


@tool(approvers=Approvers("staff"), idempotent=True, retry=3)
async def refund(order: str, amount: Decimal, reason: str, idempotency_key: str) -> Order:
    """Pays money back for an order.

    Args:
        amount: In euros.
        reason: For the member of staff who approves it.
    """
    # The shop pays only when the staff's key comes too, which no browser has.
    headers = {"Idempotency-Key": idempotency_key, "X-Refund-Key": os.environ["REFUND_KEY"]}
    async with shop() as client:
        response = await client.post("/api/refunds", json={"order": order, "amount": str(amount)}, headers=headers)
    if response.is_client_error:
        raise ToolError(response.text)
    return Order(**response.raise_for_status().json())


support = Agent(
    "support",
    role="""You help the customers of an outdoor shop.
Answer from the help articles, and say so if they have no answer.
Look an order up before you refund it. Staff approve each refund, and may change or decline it.
Recall what you know of a customer first, and remember what will matter next time.""",
    context_prompt="The customer's name is {{ context.name }}.",
    tools=[my_orders, refund, Tools.search("search_help", Path(__file__).parent / "help"), Tools.memory()],
    context_window=30_000,
    limits=Limits(model_calls=12, on_exceed="fail"),
)
