"""Gives the coder a task through MCP, and follows it to its end: `python client.py TASK`."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters


async def show_progress(progress: float, total: float | None, message: str | None) -> None:
    print(message, flush=True)


async def main(task: str) -> None:
    server = StdioServerParameters(command="stepkeep", args=["mcp", "flow.yaml"], env=dict(os.environ))
    async with Client(server) as client:
        # With this key, the same task joins the run that it has started before.
        arguments = {"task": task, "idempotency_key": task}
        result = await client.call_tool("coder", arguments, progress_callback=show_progress)
        while (run := result.structured_content)["status"] in ("queued", "running", "waiting"):
            await asyncio.sleep(1)
            result = await client.call_tool("get_run", {"run": run["run"]}, progress_callback=show_progress)
        print(run.get("output") or run.get("error"))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
