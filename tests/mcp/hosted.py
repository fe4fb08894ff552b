"""A server of 2026-07-28 on the harness's `outside`, for what the SDK's servers cannot be made to do."""

JSON = {"content-type": "application/json"}
FLOW = """
tools: [{type: mcp, name: bank, endpoint: "${API}/mcp", timeout: 20s}]
steps: {pay: {start: true, tool: pay}}
"""


def text(words):
    return {"content": [{"type": "text", "text": words}]}


class Hosted:
    """`answers` has a function of the params for each method. It returns a result, an `error`, or what `Outside` takes
    for an answer with a status."""

    def __init__(self, outside):
        self.seen = []
        self.tool = {"name": "pay", "inputSchema": {"type": "object"}, "annotations": {"destructiveHint": False}}
        fresh = {"ttlMs": 0, "cacheScope": "private"}
        capabilities = {"tools": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
        self.answers = {
            "server/discover": lambda _: {"supportedVersions": ["2026-07-28"], "capabilities": capabilities, **fresh},
            "tools/list": lambda _: {"tools": [self.tool], **fresh},
            "tools/call": lambda _: text("paid"),
        }
        outside.api = self.answer

    def got(self, method):
        return [message["params"] for message in self.seen if message["method"] == method]

    def answer(self, request):
        if not request.text:
            return 405, ""
        self.seen.append(message := request.json)
        if "id" not in message:
            return 202, ""
        unknown = {"error": {"code": -32601, "message": "no such method"}}
        answer = self.answers.get(message["method"], lambda _: unknown)(message.get("params"))
        if isinstance(answer, tuple):
            return answer
        body = answer if list(answer) == ["error"] else {"result": {"resultType": "complete", **answer}}
        return 200, {"jsonrpc": "2.0", "id": message["id"], **body}, JSON
