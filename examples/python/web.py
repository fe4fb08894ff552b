"""The refund flow inside a FastAPI application: `uvicorn web:app`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from refund import refund

from stepkeep import Runtime

runtime = Runtime(flows=[refund])


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with runtime:
        # It takes on the runs that a crash left, and those that the command decides.
        worker = asyncio.create_task(runtime.work())
        yield
    await worker


app = FastAPI(lifespan=lifespan)


@app.put("/refunds/{order}")
async def request_refund(order: str) -> dict[str, object]:
    # With an id of its own, a request that is sent twice starts one run.
    run = await runtime.start(refund, {"order": order}, id=f"refund-{order}")
    report = await run.wait()
    return {"status": report.status, "questions": [gate.prompt for gate in report.gates]}


@app.post("/refunds/{order}/approval")
async def approve_refund(order: str, by: str) -> object:
    run = await runtime.get_run(f"refund-{order}")
    await run.approve(by=by)
    return await run.output()
