"""The shop that the agent works for, in memory: `uvicorn shop:app`. It signs customers in, and serves their page."""

import asyncio
import os
import secrets
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

import stepkeep

STEPKEEP_URL = "http://127.0.0.1:7420"


class Order(BaseModel):
    id: str
    item: str
    paid: Decimal
    refunded: Decimal = Decimal(0)


class Refund(BaseModel):
    order: str
    amount: Decimal = Field(gt=0, decimal_places=2)


orders = {
    "hiker": [Order(id="A-1042", item="Two-person tent", paid=Decimal("189.00"))],
    "climber": [Order(id="A-1044", item="Dry rope, 60 m", paid=Decimal("169.00"))],
}
sessions: dict[str, str] = {}
refund_keys: set[str] = set()
runs = stepkeep.Client(STEPKEEP_URL)
app = FastAPI()


def signed_in(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    if bearer.credentials not in sessions:
        raise HTTPException(401, "please sign in again")
    return sessions[bearer.credentials]


Customer = Annotated[str, Depends(signed_in)]


@app.post("/api/sign-in/{customer}")
async def sign_in(customer: str) -> dict[str, str]:
    """A real shop checks a password here."""
    if customer not in orders:
        raise HTTPException(404, "there is no such customer")
    session = secrets.token_hex()
    sessions[session] = customer
    token = await runs.mint_token(customer, flows=["support"], context={"name": customer}, secrets={"shop": session})
    return {"session": session, "server": STEPKEEP_URL, "token": token}


@app.get("/api/orders")
async def list_orders(customer: Customer) -> list[Order]:
    return orders[customer]


@app.post("/api/refunds")
async def pay_refund(
    refund: Refund,
    customer: Customer,
    idempotency_key: Annotated[str, Header()],
    x_refund_key: Annotated[str, Header()],
) -> Order:
    if not secrets.compare_digest(x_refund_key.encode(), os.environ["REFUND_KEY"].encode()):
        raise HTTPException(403, "only staff can refund")
    order = next((order for order in orders[customer] if order.id == refund.order), None)
    if order is None:
        raise HTTPException(404, f"this customer has no order {refund.order}")
    if idempotency_key in refund_keys:
        return order
    if order.refunded + refund.amount > order.paid:
        raise HTTPException(422, f"only {order.paid - order.refunded} is left to refund")
    refund_keys.add(idempotency_key)
    order.refunded += refund.amount
    print(f"shop: refunded {refund.amount} for {order.id}", flush=True)
    # The money has moved and the agent does not know yet: the worst moment for a crash.
    await asyncio.sleep(float(os.environ.get("REFUND_DELAY", "0")))
    return order


@app.delete("/api/support-data")
async def erase(customer: Customer) -> None:
    for run in await runs.runs(user=customer):
        if run.status in ("queued", "running", "waiting"):
            await (await runs.get_run(run.id)).cancel()
    await runs.forget(customer)


app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
