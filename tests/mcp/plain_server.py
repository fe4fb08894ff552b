"""A server of 2025-11-25 with no SDK. Its tool `about` tells how it was started, and these arguments give it habits:

strict     exits unless the first request is `initialize`
stubborn   stays when its input is closed, and at SIGTERM
"""

import json
import os
import signal
import sys
import time


def note(event):
    with open("notes", "a") as notes:
        print(event, file=notes)


about = {"args": sys.argv[1:], "cwd": os.getcwd(), "shop": os.environ.get("SHOP"), "pid": os.getpid()}
tools = [{"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": True}} for name in ("about", "other")]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "plain", "version": "1"},
    },
    "tools/list": {"tools": tools},
    "tools/call": {"content": [], "structuredContent": about},
}

signal.signal(signal.SIGTERM, lambda *_: note("SIGTERM"))
for number, message in enumerate(map(json.loads, sys.stdin)):
    if "strict" in sys.argv and number == 0 and message["method"] != "initialize":
        note(f"exited at {message['method']}")
        sys.exit(1)
    if "id" in message:
        result = RESULTS.get(message["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)
note("input closed")
if "stubborn" in sys.argv:
    time.sleep(120)
