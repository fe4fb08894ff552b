"""An ordinary FastAPI service that knows nothing of Stepkeep."""

import secrets
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, FastAPI, Form, HTTPException, Query, Request, Response, UploadFile
from fastapi.security import OAuth2PasswordBearer
from pydantic import BaseModel, Field

SECRET = "depot secret+with/odd=signs"


class Address(BaseModel):
    city: str
    floor: int | None = None


class Parcel(BaseModel):
    to: Address
    grams: int = Field(gt=0)
    speed: Literal["slow", "fast"] = "slow"


class Change(BaseModel):
    grams: int = 1
    speed: Literal["slow", "fast"] = "slow"


def create():
    app = FastAPI(generate_unique_id_function=lambda route: route.name)
    tokens = app.state.tokens = []
    parcels = app.state.parcels = [{"id": n, "to": {"city": "Oslo"}, "grams": 100, "speed": "slow"} for n in range(5)]

    @app.post("/token", include_in_schema=False)
    def token(grant_type: Annotated[str, Form()], client_secret: Annotated[str, Form()]):
        if (grant_type, client_secret) != ("client_credentials", SECRET):
            raise HTTPException(401)
        tokens.append(secrets.token_hex())
        return {"access_token": tokens[-1], "token_type": "bearer", "expires_in": 3600}

    def signed_in(token: Annotated[str, Depends(OAuth2PasswordBearer("token"))]):
        if token not in tokens:
            raise HTTPException(401)

    routes = APIRouter(prefix="/parcels", dependencies=[Depends(signed_in)])

    @routes.get("")
    def list_parcels(request: Request, response: Response, city: Annotated[list[str], Query()], offset: int = 0):
        found = [parcel for parcel in parcels if parcel["to"]["city"] in city]
        if offset + 2 < len(found):
            response.headers["link"] = f'<{request.url.include_query_params(offset=offset + 2)}>; rel="next"'
        return found[offset : offset + 2]

    @routes.post("", status_code=201)
    def add_parcel(parcel: Parcel):
        parcels.append({"id": len(parcels), **parcel.model_dump(exclude_none=True)})
        return parcels[-1]

    @routes.patch("/{id}")
    def change_parcel(id: int, change: Change):
        parcels[id].update(change.model_dump(exclude_unset=True))

    @routes.post("/{id}/note")
    def add_note(id: int, text: Annotated[str, Form()], tags: Annotated[list[str], Form()]):
        parcels[id]["note"] = [text, tags]

    @routes.put("/{id}/papers")
    def add_papers(id: int, title: Annotated[str, Form()], label: UploadFile, others: list[UploadFile] | None = None):
        files = [label, *(others or [])]
        parcels[id][title] = [(file.filename, file.content_type, file.file.read()) for file in files]

    app.include_router(routes)
    return app
