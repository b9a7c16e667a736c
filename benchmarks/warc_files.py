"""Web pages packed as a crawler would: `python -m benchmarks.warc_files PAGES OUT` writes a file for each folder."""

import base64
import gzip
import hashlib
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

DATE = "2026-03-01T12:00:00Z"


def warc_record(kind: str, url: str, body: bytes, **headers: str) -> bytes:
    """An underscore in a header's name stands for a dash."""
    digest = hashlib.sha1(body).digest()
    fields = {
        "WARC-Type": kind,
        "WARC-Date": DATE,
        "WARC-Record-ID": f"<{uuid.uuid5(uuid.NAMESPACE_URL, kind + url).urn}>",
        **({"WARC-Target-URI": url} if url else {}),
        "WARC-Block-Digest": f"sha1:{base64.b32encode(digest).decode()}",
        "Content-Type": f"application/http; msgtype={kind}" if kind in ("request", "response") else "text/plain",
        "Content-Length": str(len(body)),
    }
    return _message("WARC/1.0", fields | _dashed(headers), body) + b"\r\n\r\n"


def http_response(body: bytes, status: str = "200 OK", **headers: str) -> bytes:
    return _message(f"HTTP/1.1 {status}", {"Content-Type": "text/html"} | _dashed(headers), body)


def crawl_of(pages: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
    """A `warcinfo` record, then a request and a response for each URL and its HTML."""
    yield warc_record("warcinfo", "", b"software: pretok\r\n")
    for url, html in pages:
        yield warc_record("request", url, f"GET {url} HTTP/1.1\r\n\r\n".encode())
        yield warc_record("response", url, http_response(html), WARC_Identified_Payload_Type="text/html")


def write_warc(path: Path, records: Iterable[bytes]) -> Path:
    """In a `.gz` file each record is compressed by itself, as in Common Crawl's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(gzip.compress(record, 6, mtime=0) if path.suffix == ".gz" else record for record in records)
    return path


def pack_folders(top: Path, out: Path) -> list[Path]:
    """`top` is such as the `html` folder of Debian's `debian-handbook`, which has a folder for each language."""
    paths = []
    for folder in sorted(path for path in top.iterdir() if path.is_dir()):
        files = sorted(folder.rglob("*.html"))
        pages = ((f"https://example.org/{file.relative_to(top).as_posix()}", file.read_bytes()) for file in files)
        paths.append(write_warc(out / f"{folder.name}.warc.gz", crawl_of(pages)))
    return paths


def _dashed(headers: dict[str, str]) -> dict[str, str]:
    return {name.replace("_", "-"): value for name, value in headers.items()}


def _message(first_line: str, headers: dict[str, str], body: bytes) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


if __name__ == "__main__":
    pack_folders(Path(sys.argv[1]), Path(sys.argv[2]))
