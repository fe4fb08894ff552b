"""One stand-in for every provider. It answers from a script, in the format that the request's path asks for."""

import json
from dataclasses import dataclass, field

# What each provider's variable holds after the host.
ADDRESSES = {
    "ANTHROPIC_BASE_URL": "",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "",
    "AZURE_OPENAI_ENDPOINT": "",
    "DEEPSEEK_BASE_URL": "",
    "GOOGLE_GEMINI_BASE_URL": "",
    "GOOGLE_VERTEX_BASE_URL": "",
    "GROQ_BASE_URL": "",
    "HARMONY_BASE_URL": "/v1",
    "LLAMACPP_BASE_URL": "/v1",
    "MISTRAL_BASE_URL": "/v1",
    "OLLAMA_HOST": "",
    "OPENAI_BASE_URL": "/v1",
    "OPENROUTER_BASE_URL": "/v1",
    "VLLM_BASE_URL": "/v1",
    "XAI_BASE_URL": "/v1",
}


@dataclass
class Turn:
    """Each costs 10 tokens in and 5 out. `seal` is the signature of its reasoning, or for a chat the reasoning."""

    text: str = ""
    calls: list = field(default_factory=list)
    seal: str | None = None

    def numbered(self, turn):
        return [(f"call_{turn}_{at}", name, arguments) for at, (name, arguments) in enumerate(self.calls)]

    def chat(self, turn):
        message = {"role": "assistant", "content": self.text}
        if self.seal:
            message["reasoning_content"] = self.seal
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, name, arguments in self.numbered(turn)
        ]
        choice = {"message": message, "finish_reason": "tool_calls" if self.calls else "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}

    def responses(self, turn):
        output = []
        if self.seal:
            output.append({"type": "reasoning", "id": f"rs_{turn}", "summary": [], "encrypted_content": self.seal})
        if self.text:
            content = [{"type": "output_text", "text": self.text, "annotations": []}]
            output.append(
                {"type": "message", "id": f"msg_{turn}", "role": "assistant", "status": "completed", "content": content}
            )
        for id, name, arguments in self.numbered(turn):
            output.append({"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)})
        return {"status": "completed", "output": output, "usage": {"input_tokens": 10, "output_tokens": 5}}

    def messages(self, turn):
        content = [{"type": "thinking", "thinking": "Let me see.", "signature": self.seal}] if self.seal else []
        if self.text:
            content.append({"type": "text", "text": self.text})
        content += [{"type": "tool_use", "id": id, "name": name, "input": it} for id, name, it in self.numbered(turn)]
        stop, usage = "tool_use" if self.calls else "end_turn", {"input_tokens": 10, "output_tokens": 5}
        return {"type": "message", "content": content, "stop_reason": stop, "usage": usage}

    def gemini(self, turn):
        parts = [{"text": self.text}] if self.text else []
        parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in self.calls]
        if self.seal:
            parts[-len(self.calls)]["thoughtSignature"] = self.seal
        return candidate(*parts, finishReason="STOP")


def calling(seal=None, **calls):
    return Turn(calls=list(calls.items()), seal=seal)


def candidate(*parts, **fields):
    """One of Gemini's answers, or a chunk of one."""
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5}
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **fields}], "usageMetadata": usage}


def error(message, status=400, **fields):
    return status, {"error": {"message": message, **fields}}


def format_of(request):
    ends = {"/completions": "chat", "/responses": "responses", "/messages": "messages", "RawPredict": "messages"}
    return next((name for end, name in ends.items() if request.path.endswith(end)), "gemini")


def tool(name="look", parameters=None, **fields):
    """Posts its arguments to the stand-in."""
    parameters = parameters or {"type": "object", "properties": {"id": {"type": "integer"}}}
    spec = {"type": "http", "name": name, "description": "Does it.", "method": "POST", "effect": "read"}
    return {**spec, "endpoint": f"${{API}}/tools/{name}", "parameters": parameters, **fields}


class Provider:
    """`script` has the next answers: each a Turn, a list of chunks, or what `Outside` takes. After them it says "done".
    `refuses` sees each request first, and may return an answer in place of the script's."""

    def __init__(self, project, outside):
        self.project, self.outside = project, outside
        self.script, self.refuses = [], lambda request: None
        # A dollar a token. It spares a debug build the half second in which it reads the list of prices.
        self.toml, self.has_own_prices = "", True
        project.env |= {variable: outside.url + path for variable, path in ADDRESSES.items()}
        outside.model = lambda messages: self.answer(self.requests[-1])
        outside.api = lambda request: "tool result" if request.path.startswith("/tools/") else self.answer(request)

    def answer(self, request):
        answer = self.refuses(request) or (self.script.pop(0) if self.script else Turn("done"))
        if isinstance(answer, Turn):
            return getattr(answer, format_of(request))(len(self.requests))
        return iter(answer) if isinstance(answer, list) else answer

    @property
    def requests(self):
        return [request for request in self.outside.requests if not request.path.startswith("/tools/")]

    @property
    def bodies(self):
        return [request.json for request in self.requests]

    @property
    def tool_calls(self):
        return [request.json for request in self.outside.hits("/tools/")]

    def agent(self, model, llm=None, **spec):
        provider, name = model.split(":", 1)
        llm = {"provider": provider, "model": name, "retry_config": {"initial_delay_ms": 1}, **(llm or {})}
        priced = [model, *llm.get("fallback_models", [])] if self.has_own_prices else []
        prices = "".join(f'\n[prices."{it}"]\ninput = 1e6\noutput = 1e6' for it in priced)
        (self.project.folder / "stepkeep.toml").write_text(self.toml + prices)
        return self.project.write("agent", "Agent", json.dumps({"role": "You are a clerk.", "llm": llm, **spec}))

    def run(self, model, *script, status=0, args=("go",), **spec):
        """Runs an agent on this model, which gives these answers."""
        self.script = list(script)
        return self.project.run("run", self.agent(model, **spec), *args, status=status)
