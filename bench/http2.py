"""nginx in front of a provider, to speak HTTP/2 over TLS as a real one does."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import free_port, timed

CONFIG = """
daemon off;
pid nginx.pid;
worker_processes 2;
events {{ worker_connections 30000; }}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl http2 reuseport backlog=65535;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        location / {{
            if ($http2 = "") {{ return 505; }}
            proxy_pass {provider};
        }}
    }}
}}
"""
CERTIFY = (
    "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key.pem -out cert.pem -subj /CN=bench"
    " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
)


@contextmanager
def in_front_of(provider: str, folder: Path) -> Iterator[dict[str, str]]:
    """Yields the variables that lead a client to it."""
    nginx = shutil.which("nginx") or sys.exit("nginx is missing; Debian calls the package `nginx-light`")
    timed(CERTIFY.split(), folder, dict(os.environ))
    port = free_port()
    (folder / "nginx.conf").write_text(CONFIG.format(port=port, provider=provider))
    with subprocess.Popen([nginx, "-p", str(folder), "-c", "nginx.conf", "-e", "nginx.log"]) as server:
        try:
            while not (folder / "nginx.pid").exists():
                if server.poll() is not None:
                    raise SystemExit((folder / "nginx.log").read_text())
                time.sleep(0.01)
            yield {"OPENAI_BASE_URL": f"https://127.0.0.1:{port}", "SSL_CERT_FILE": str(folder / "cert.pem")}
        finally:
            server.terminate()
