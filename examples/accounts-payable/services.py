"""An ERP, a bank and a mail relay, in memory: `uvicorn services:app`. Each prints what it does."""

import asyncio
import os
import secrets
from decimal import Decimal
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBasic, HTTPBasicCredentials, HTTPBearer
from pydantic import BaseModel

Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]
Trouble = Literal["refuse", "stall"]

VENDORS = {
    "DE111111111": {"name": "Example Paper", "iban": "DE00 1111 1111 1111 1111 11"},
    "DE222222222": {"name": "Example Freight", "iban": "DE00 2222 2222 2222 2222 22"},
}


class Hold(BaseModel):
    amount: Decimal


class Payment(BaseModel):
    reference: str
    hold: str
    iban: str
    note: str = ""


class Mail(BaseModel):
    to: str
    subject: str
    link: str


erp_tokens: set[str] = set()
holds: dict[str, Hold] = {}
payments: list[Payment] = []
troubles: list[Trouble] = []
mails: dict[str, Mail] = {}


def check_bank_key(bearer: Bearer) -> None:
    if bearer.credentials != os.environ["BANK_KEY"]:
        raise HTTPException(401)


app = FastAPI()
bank = APIRouter(prefix="/bank", dependencies=[Depends(check_bank_key)])


@app.post("/erp/token")
async def grant_token(client: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())]) -> dict[str, object]:
    if (client.username, client.password) != ("payables", os.environ["ERP_SECRET"]):
        raise HTTPException(401)
    token = secrets.token_hex()
    erp_tokens.add(token)
    return {"access_token": token, "token_type": "Bearer", "expires_in": 3600}


@app.get("/erp/vendors/{tax_id}")
async def get_vendor(tax_id: str, bearer: Bearer) -> dict[str, str]:
    if bearer.credentials not in erp_tokens:
        raise HTTPException(401)
    if tax_id not in VENDORS:
        raise HTTPException(404, f"no vendor has the tax id {tax_id}")
    return VENDORS[tax_id]


@bank.post("/holds")
async def reserve(hold: Hold, idempotency_key: Annotated[str, Header()]) -> dict[str, str]:
    if idempotency_key not in holds:
        holds[idempotency_key] = hold
        print(f"bank: reserved {hold.amount}", flush=True)
    return {"id": idempotency_key}


@bank.delete("/holds/{id}")
async def release(id: str) -> None:
    if hold := holds.pop(id, None):
        print(f"bank: released {hold.amount}", flush=True)


@bank.get("/payments")
async def find_payment(reference: str) -> dict[str, bool]:
    return {"paid": any(payment.reference == reference for payment in payments)}


@bank.post("/payments")
async def pay(payment: Payment) -> dict[str, bool]:
    """It does not check the reference, so it pays an invoice as often as it is asked to."""
    trouble = troubles.pop() if troubles else None
    if trouble == "refuse":
        raise HTTPException(422, "the account is closed")
    if payment.hold not in holds:
        raise HTTPException(422, "there is no such hold")
    payments.append(payment)
    print(f"bank: paid {holds.pop(payment.hold).amount} for {payment.reference} {payment.note}", flush=True)
    if trouble == "stall":
        await asyncio.sleep(30)
    return {"paid": True}


@app.post("/mail")
async def send_mail(mail: Mail, idempotency_key: Annotated[str, Header()]) -> None:
    if idempotency_key not in mails:
        mails[idempotency_key] = mail
        print(f"mail to {mail.to}: {mail.subject} {mail.link}", flush=True)


@app.post("/trouble/{kind}")
async def make_trouble(kind: Trouble) -> None:
    """The bank refuses its next payment, or makes it and is slow to answer."""
    troubles.append(kind)


@app.get("/books")
async def read_books() -> dict[str, object]:
    return {"held": [hold.amount for hold in holds.values()], "paid": [payment.reference for payment in payments]}


app.include_router(bank)
