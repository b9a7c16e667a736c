"""The part of the Hugging Face Hub that reading a dataset needs, on loopback.

    with StandInHub() as hub:
        hub.push("acme/notes", {"train.jsonl": b'{"text": "a"}\\n'})
        recipe = {..., "storage_options": hub.storage_options}

Only datasets go to it that way, in any process; tokenizers still come from the usual Hub.
"""

import hashlib
import json
import re
from urllib.parse import parse_qs, parse_qsl, unquote, urlencode, urlsplit

from tests.reading.web_server import WebServer

_API = re.compile(r"/api/datasets/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+))?(?:/(.*))?")
_PAGE_ENTRIES = 2
_SIGNATURE = "X-Amz-Credential=cas%2F20260101%2Fs3&X-Amz-Signature=a%3Ab"
_DOWNLOAD = re.compile(r"/datasets/([^/]+/[^/]+)/(resolve)/([^/]+)/(.*)")


class StandInHub(WebServer):
    """`tokens` gives, for each gated dataset, the token that opens it.

    Parquet and compressed files are kept in LFS, so a download is sent on to `cdn` with a signed URL. `limited` gives,
    for `api` or `resolvers`, the seconds until their used-up quota returns. `wait` lets those pass.

    The next `unanswered` requests for a listing get no answer, until the client hangs up.
    """

    def __init__(self):
        super().__init__()
        self.tokens = {}
        self.limited = {}
        self.unanswered = 0
        self.cdn = WebServer()
        self.cdn.signature = _SIGNATURE
        self.storage_options = {"hf": {"endpoint": self.url, "token": False}}
        self._commits = {}
        self._revisions = {}

    def __enter__(self):
        self.cdn.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        self.cdn.__exit__()
        super().__exit__()

    def wait(self, seconds):
        self.limited = {quota: left - seconds for quota, left in self.limited.items() if left > seconds}

    def push(self, dataset, files, branch="main"):
        """Make `files`, a path to its bytes, the whole of a new commit. Returns the commit."""
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self._commits[commit] = files
        self._revisions.setdefault(dataset, {}).update({branch: commit, commit: commit})
        return commit

    def answer(self, request):
        address = urlsplit(request.path)
        if not (found := _API.fullmatch(address.path) or _DOWNLOAD.fullmatch(address.path)):
            return request.send(404)
        dataset, action, revision, path = (unquote(part or "") for part in found.groups())
        if (quota := "resolvers" if action == "resolve" else "api") in self.limited:
            policy = f'"fixed window";"{quota}";q=500;w=300'
            left = f'"{quota}";r=0;t={int(self.limited[quota])}'
            return request.send(429, headers={"RateLimit": left, "RateLimit-Policy": policy})
        if action == "tree" and self.unanswered:
            self.unanswered -= 1
            return request.rfile.read()
        if dataset not in self._revisions:
            return request.send(401, headers={"X-Error-Code": "RepoNotFound"})
        if not (commit := self._revisions[dataset].get(revision or "main")):
            return request.send(404, headers={"X-Error-Code": "RevisionNotFound"})
        files, headers = self._commits[commit], {"X-Repo-Commit": commit}
        if action == "resolve":
            if dataset in self.tokens and request.headers["Authorization"] != f"Bearer {self.tokens[dataset]}":
                return request.send(401, headers={"X-Error-Code": "GatedRepo"})
            if path in files and path.endswith((".parquet", ".gz")):
                self.cdn.files[oid := hashlib.sha256(files[path]).hexdigest()] = files[path]
                linked = {"X-Linked-Etag": f'"{oid}"', "X-Linked-Size": str(len(files[path]))}
                return request.send(
                    302, headers={**headers, **linked, "Location": f"{self.cdn.url}/{oid}?{_SIGNATURE}"}
                )
            if path in files:
                return self.send_file(request, files[path], headers)
        elif action != "tree":
            return request.send(200, json.dumps({"id": dataset, "sha": commit}).encode())
        elif entries := _tree(files, path, parse_qs(address.query).get("recursive", [""])[0].lower() == "true"):
            query = dict(parse_qsl(address.query))
            first = int(query.get("cursor", 0))
            query["cursor"] = end = first + _PAGE_ENTRIES
            more = {"Link": f'<{self.url}{address.path}?{urlencode(query)}>; rel="next"'} if entries[end:] else {}
            return request.send(200, json.dumps(entries[first:end]).encode(), more)
        return request.send(404, headers={**headers, "X-Error-Code": "EntryNotFound"})


def _tree(files, folder, is_recursive):
    prefix = f"{folder}/" if folder else ""
    entries = {}
    for path, data in files.items():
        if path.startswith(prefix):
            steps = path.removeprefix(prefix).split("/")
            for depth in range(1, len(steps) + 1 if is_recursive else 2):
                name = prefix + "/".join(steps[:depth])
                kind, blob = ("file", data) if name == path else ("directory", name.encode())
                entries[name] = {"type": kind, "path": name, "size": len(blob), "oid": hashlib.sha1(blob).hexdigest()}
    return list(entries.values())
