"""What signing in adds to a request, and a user's list of runs among few and among many."""

import json
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm
from live_server import PAGE, TOKEN, Server, fill, send, serving
from measure import BINARY, seconds, timed
from results import expect

ROUNDS = 2_000
LISTS = 200


@contextmanager
def issuer(folder: Path) -> Iterator[str]:
    """Publishes a key, makes the server in this folder trust it, and gives a JWT that is signed with it."""
    key = rsa.generate_private_key(65537, 2048)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as files:
        url = f"http://127.0.0.1:{files.server_port}"
        (folder / ".well-known").mkdir()
        (folder / ".well-known/openid-configuration").write_text(json.dumps({"issuer": url, "jwks_uri": f"{url}/keys"}))
        (folder / "keys").write_text(f'{{"keys": [{RSAAlgorithm.to_jwk(key.public_key())}]}}')
        settings = f'[oidc]\nissuer = "{url}"\nclient_id = "api"\nroles = {{viewer = ["*"]}}'
        (folder / "stepkeep.toml").write_text(settings)
        threading.Thread(target=files.serve_forever, daemon=True).start()
        yield jwt.encode({"iss": url, "aud": "api", "sub": "bob", "exp": int(time.time()) + 3600}, key, "RS256")
        files.shutdown()


def get(server: Server, path: str, token: str) -> None:
    send(server.connection, path, token=token)


def signing_in() -> None:
    with tempfile.TemporaryDirectory() as scratch, issuer(Path(scratch)) as signed, serving(Path(scratch)) as server:
        fill(server, PAGE)
        named = timed([BINARY, "tokens", "create", "ann", "--role", "viewer", "--json"], Path(scratch)).output
        tokens = {"the server's token": TOKEN, "a named token": json.loads(named)["token"], "a JWT": signed}
        for path in "/v1/runs/r0", "/v1/runs":
            # In turn, so that a busy moment falls on all alike.
            rounds = [[seconds(partial(get, server, path, token)) for token in tokens.values()] for _ in range(ROUNDS)]
            times = [median(column) for column in zip(*rounds, strict=True)]
            for name, taken in zip(tokens, times, strict=True):
                print(f"GET {path:12} {name:20} {taken * 1e3:.3f} ms ({taken / times[0]:.2f}x)")


def own_list(size: int) -> float:
    """The user's runs are the oldest, which is the worst for a list that begins with the newest."""
    with tempfile.TemporaryDirectory() as scratch, serving(Path(scratch)) as server:
        fill(server, size)
        token = send(server.connection, "/v1/tokens", {"user": "u0", "flows": ["waiting"]}, 201)["token"]
        expect([run["user"] for run in send(server.connection, "/v1/runs", token=token)["runs"]], ["u0"] * PAGE)
        return median(seconds(partial(get, server, "/v1/runs", token)) for _ in range(LISTS))


def main() -> None:
    signing_in()
    few, many = own_list(1_000), own_list(100_000)
    print(f"a user's list: {few * 1e3:.2f} ms -> {many * 1e3:.2f} ms ({many / few:.1f}x)")


if __name__ == "__main__":
    main()
