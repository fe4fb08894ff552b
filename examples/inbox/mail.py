"""A mailbox of .eml files: mail/ holds what came in, and work/ what was filed and sent."""

import json
import sys
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path

MAIL, WORK = Path("mail"), Path("work")
# As many as a `for_each` has slots, so that every draft has its gate open.
BATCH = 16


def source(id: str) -> Path:
    return {path.stem: path for path in MAIL.glob("*.eml")}.get(id) or sys.exit(f"there is no message {id}")


def read(id: str) -> EmailMessage:
    return message_from_bytes(source(id).read_bytes(), policy=policy.default)


def store(folder: str, id: str, content: bytes) -> str:
    """A repeat writes the same file, and a crash leaves no half of one."""
    path = WORK / folder / f"{id}.eml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".part").write_bytes(content)
    return str(path.with_suffix(".part").replace(path))


def summary(id: str) -> dict[str, str]:
    message = read(id)
    part = message.get_body(("plain", "html"))
    body = part.get_content() if part else ""
    return {"id": id, "from": message.get("from", ""), "subject": message.get("subject", ""), "body": body}


def fetch() -> list[dict[str, str]]:
    filed = {path.stem for path in WORK.glob("filed/*/*.eml")}
    return [summary(id) for id in sorted({path.stem for path in MAIL.glob("*.eml")} - filed)[:BATCH]]


def send(id: str, to: str, body: str) -> str:
    original, reply = read(id), EmailMessage()
    reply["From"], reply["To"], reply["Subject"] = "shop@example.com", to, f"Re: {original.get('subject', '')}"
    if "message-id" in original:
        reply["In-Reply-To"] = original["message-id"]
    reply.set_content(body)
    return store("sent", id, bytes(reply))


def file(id: str, folder: str) -> str:
    return store(f"filed/{folder}", id, source(id).read_bytes())


if __name__ == "__main__":
    args = json.load(sys.stdin)
    if sys.argv[1] == "fetch":
        print(json.dumps(fetch()))
    elif sys.argv[1] == "send":
        print(send(args["id"], args["to"], args["body"]))
    else:
        print(file(args["id"], args["folder"]))
