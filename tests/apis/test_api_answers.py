"""What a step and a model get of an answer."""

import base64
import gzip
import zlib

import pytest
from wire import flow, http, told

PNG = b"\x89PNG\r\n\x1a\n\x00pixels\xff"


def brotli(data):
    """One uncompressed block and an empty last one, which takes no library."""
    return ((len(data) - 1) << 4 | 1 << 20).to_bytes(3, "little") + data + b"\x03"


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("br", brotli)])
def test_an_answer_is_unpacked(project, api, encoding, pack):
    api.answer = lambda request: (200, pack('{"city": "Århus"}'.encode()), {"content-encoding": encoding})
    assert project.run("run", flow(project, http()))["output"] == {"city": "Århus"}
    assert encoding in api.requests[0].headers["accept-encoding"]


@pytest.mark.parametrize(("charset", "text"), [("ISO-8859-1", "Århus"), ("Shift_JIS", "東京"), ("utf-16", "Århus")])
def test_an_answer_is_decoded_by_its_charset(project, api, charset, text):
    api.answer = lambda request: (200, text.encode(charset), {"content-type": f'text/plain; charset="{charset}"'})
    assert project.run("run", flow(project, http()))["output"] == text


def test_a_gzip_bomb_is_unpacked_only_as_far_as_max_output(project, api):
    packer = zlib.compressobj(wbits=31)
    first, later = (packer.compress(b"a" * 2**20) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    # It is broken after 256 MiB, so whoever unpacks it all fails.
    api.answer = lambda request: (200, first + later * 255 + b"\xff" * 8, {"content-encoding": "gzip"})
    run = project.run("run", flow(project, http(max_output=1000)))
    assert run["output"].startswith("a" * 1000) and len(run["output"]) < 1200
    assert "max_output" in run["warnings"][0]


def test_bytes_reach_a_step_whole(project, api):
    api.answer = lambda request: (200, PNG, {"content-type": "image/png"})
    output = project.run("run", flow(project, http()))["output"]
    assert output == {"media_type": "image/png", "size": len(PNG), "base64": base64.b64encode(PNG).decode()}


@pytest.mark.parametrize(
    "settings", [{}, {"full_response": True}, {"paging": "link"}], ids=["plain", "full_response", "paging"]
)
def test_a_model_is_told_only_the_type_and_size_of_bytes(project, api, outside, settings):
    archive = b"PK\x03\x04\x00packed\xff"
    api.answer = lambda request: (200, archive, {"content-type": "application/zip"})
    said = told(project, outside, http(**settings))
    assert f"{len(archive)} bytes of application/zip" in said
    assert "packed" not in said and base64.b64encode(archive).decode() not in said


def test_a_full_response_has_lower_case_headers_and_no_cookies(project, api):
    api.answer = lambda request: (201, {"id": 7}, {"ETag": "v1", "Set-Cookie": "sid=1"})
    output = project.run("run", flow(project, http(method="POST", full_response=True)))["output"]
    assert (output["status"], output["headers"]["etag"], output["body"]) == (201, "v1", {"id": 7})
    assert "set-cookie" not in output["headers"]
