"""A server that speaks HTTP/2 takes only so many requests on one connection."""

import subprocess

import pytest
from wire import flow, http

CALLS = 350
CERTIFY = (
    "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key.pem -out cert.pem -subj /CN=test"
    " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
)
# It answers only once it holds every call.
SERVER = """
const [key, cert] = ["key.pem", "cert.pem"].map((name) => fs.readFileSync(name));
const held = [];
const create = process.argv[2] === "2.0" ? http2.createSecureServer : https.createServer;
let connections = 0;
const server = create({ key, cert, settings: { maxConcurrentStreams: 100 } }, (request, answer) => {
  if (held.push(answer) < Number(process.argv[1])) return;
  held.forEach((each) => each.end(JSON.stringify([request.httpVersion, connections])));
});
server.on("connection", () => connections++);
server.on("sessionError", () => {}).listen(0, "127.0.0.1", () => console.log(server.address().port));
"""


@pytest.mark.parametrize(("version", "most_connections"), [("2.0", 110), ("1.1", CALLS)])
def test_more_calls_are_in_flight_than_one_connection_takes(project, version, most_connections):
    subprocess.run(CERTIFY.split(), cwd=project.folder, check=True, capture_output=True)
    server = subprocess.Popen(["node", "-e", SERVER, str(CALLS), version], cwd=project.folder, stdout=subprocess.PIPE)
    project.processes.append(server)
    with server.stdout:
        project.env |= {"API": f"https://127.0.0.1:{int(server.stdout.readline())}", "SSL_CERT_FILE": "cert.pem"}
    file = flow(project, http(), for_each=list(range(CALLS)), concurrency=CALLS)
    [(spoken, connections)] = {tuple(answer) for answer in project.run("run", file)["output"]}
    assert spoken == version and connections <= most_connections
