"""Saved files as docs/saving.md describes them, read and written with no help from graphkiln."""

import base64
import json

import pytest

CHUNK = 1 << 22


def checksum(covered: bytes) -> bytes:
    digest = pytest.importorskip("xxhash").xxh3_128_hexdigest
    hashes = "".join(digest(covered[i : i + CHUNK]) for i in range(0, len(covered), CHUNK))
    return digest(hashes.encode()).encode()


def read(file: bytes) -> tuple[dict, list[bytes]]:
    """The content and the data."""
    if file.startswith(b"{"):
        fields = json.loads(file)
        data, end = [base64.b64decode(text, validate=True) for text in fields["data"]], 34
    else:
        fields = pytest.importorskip("msgpack").unpackb(file)
        data, end = [b"".join(pieces) for _, *pieces in fields["data"]], 32
    assert (fields["format"], fields["version"]) == ("graphkiln", 1)
    assert fields["checksum"].encode() == checksum(file[:-end])
    return fields["content"], data


def write_json(content: dict | str, data: list[bytes]) -> bytes:
    texts = ",".join(f'"{base64.b64encode(blob).decode()}"' for blob in data)
    body = content if isinstance(content, str) else json.dumps(content)
    covered = f'{{"format":"graphkiln","version":1,"data":[{texts}],"content":{body},"checksum":"'.encode()
    return covered + checksum(covered) + b'"}'


def write_msgpack(content: dict, data: list[bytes], largest_piece: int) -> bytes:
    pack = pytest.importorskip("msgpack").packb
    file = b"\x85" + b"".join(map(pack, ["format", "graphkiln", "version", 1, "data"]))
    file += b"\xdd" + len(data).to_bytes(4, "big")
    for blob in data:
        pieces = [blob[i : i + largest_piece] for i in range(0, len(blob), largest_piece)]
        file += b"\xdd" + (1 + len(pieces)).to_bytes(4, "big")
        file += pack(bytes(-(len(file) + 7) % 64))
        file += b"".join(b"\xc6" + len(piece).to_bytes(4, "big") + piece for piece in pieces)
    file += pack("content") + pack(content) + pack("checksum") + b"\xd9\x20"
    return file + checksum(file)
