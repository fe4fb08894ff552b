"""Small images and PDFs, made without a library."""

import base64
import random
import struct
import zlib


def png(side=20, seed=0):
    """Noise, which no store can compress."""
    noise = random.Random(seed)
    return png_of(side, side, 8, 2, b"".join(b"\0" + noise.randbytes(side * 3) for _ in range(side)))


def png_of(width, height, depth, colours, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colours, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def pdf(*pages, extra=()):
    """Each page has one line of text. One with none is like a scan. `extra` has further objects."""
    kids = " ".join(f"{4 + 2 * at} 0 R" for at in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>".encode(),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for at, text in enumerate(pages):
        page = f"/MediaBox[0 0 300 200]/Resources<</Font<</F 3 0 R>>>>/Contents {5 + 2 * at} 0 R"
        objects.append(f"<</Type/Page/Parent 2 0 R{page}>>".encode())
        objects.append(stream(f"BT /F 12 Tf 20 100 Td ({text}) Tj ET".encode() if text else b""))
    objects += extra
    body, table = bytearray(b"%PDF-1.5\n"), "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    size = len(objects) + 1
    end = f"xref\n0 {size}\n{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n"
    return bytes(body) + end.encode()


def stream(content, fields=b""):
    return b"<<%s/Length %d>>\nstream\n%s\nendstream" % (fields, len(content), content)


def encoded(file):
    return base64.b64encode(file).decode()


def form(files, **fields):
    """The body and the headers of a multipart form."""
    parts = [(f'name="{name}"', value.encode()) for name, value in fields.items()]
    parts += [(f'name="file"; filename="{name}"', content) for name, content in files.items()]
    body = b"".join(b"--cut\r\ncontent-disposition: form-data; %s\r\n\r\n%s\r\n" % (n.encode(), c) for n, c in parts)
    return body + b"--cut--\r\n", {"content-type": "multipart/form-data; boundary=cut"}
