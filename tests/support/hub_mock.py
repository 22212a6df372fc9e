"""A mock of the Hugging Face Hub on loopback, which serves folders as repositories.

As a program it prints its environment on one line of JSON, obeys a command on each line of stdin, and exits
when stdin closes. The same commands can be posted to /_mock. docs/testing.md lists them.

It opens no connection itself: its proxy answers for the mock's own hosts and refuses all others.
"""

import contextlib
import gzip
import hashlib
import itertools
import json
import os
import re
import select
import shlex
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

# huggingface_hub takes another port of the Hub's address for the Hub, so each host has its own address.
ADDRESSES = {"hub": "127.0.0.1", "cdn": "127.0.0.2", "foreign": "127.0.0.3", "proxy": "127.0.0.4"}

TOKEN = "hf_mockMember"  # may read every repository
STRANGER_TOKEN = "hf_mockStranger"  # is valid, but opens no gated or private repository
WEAK_TOKEN = "hf_mockWeak"  # lacks the permission to read files
SIGNATURE = "mockSignature"  # starts the signature of every signed URL

TEXT_SUFFIXES = {"", ".jinja", ".json", ".md", ".py", ".txt", ".yaml"}
LARGEST_GIT_FILE = 10_000_000
LARGEST_COPIED_FILE = 32 << 20
CHUNK = 256 << 10

STAGES = {"any", "revision", "tree", "refs", "auth-check", "resolve", "content"}
# Each fault, and the stage of a download that it strikes unless `on` names another.
FAULTS = {
    # Ways in which the Hub may behave.
    "pages": "tree",  # `size` entries a page
    "foreign-link": "tree",  # the next page is at the foreign host
    "asterisks": "tree",  # the digests of LFS files are hidden
    "renamed": "any",  # the repository `name` redirects to `to`
    "push": "resolve",  # main moves to the commit `to`
    "no-redirect": "resolve",  # a small file is sent at once
    "range-bound": "resolve",  # the signature holds only for the Range that the resolve had
    "get-only": "resolve",  # the signature does not hold for HEAD
    "expire": "resolve",  # the signature holds for `size` requests
    "need-range": "content",  # 400 for a GET without Range, of a file of `size` bytes or more
    "gzip-if-offered": "content",  # a client that offers gzip gets the whole file, gzipped
    "rate-limit": "resolve",  # 429 with RateLimit, for `seconds`
    "retry-after": "resolve",  # 429 with Retry-After, for `seconds`
    "delay": "any",  # `seconds` before each answer, and once more on a new connection
    "cap": "content",  # `size` bytes a second on each connection
    # Failures.
    "answer": "content",  # `status`, with `text` as its body and the Location `to`
    "html": "any",  # a proxy's web page, with `status`
    "redirect-loop": "resolve",
    "silence": "content",  # no answer
    "drop": "content",  # a reset in place of the answer
    "stall": "content",  # the body stops for `seconds`, or for good
    "cut": "content",  # the connection is closed within the body
    "reset": "content",  # the connection is reset within the body
    "flip": "content",  # the lowest bit of the byte `at` is wrong
    "ignore-range": "content",
    "gzip": "content",  # the range is gzipped, though that was not offered
    "wrong-range": "content",  # the range starts a byte late, and Content-Range says so
    "wrong-total": "content",  # Content-Range has another file size
    "overlong": "content",  # the body goes on for `size` bytes after its range
    "plain-http": "resolve",  # the signed URL has no TLS
    "extra-entry": "tree",  # the listing also has a small file called `name`
    "page-loop": "tree",  # the next page is the same page
}


@dataclass
class Fault:
    kind: str
    # It strikes the requests of a stage, to a host, for a file, with the byte `at` in their range.
    on: str = ""
    host: str = ""
    file: str = ""
    at: int = -1
    # It lets `skip` of them pass and then strikes `times`, or all the rest if that is 0.
    skip: int = 0
    times: int = 0
    # A body breaks off before the byte `at`, or after `size` bytes, or else half way.
    size: int = -1
    seconds: float = 0.0
    status: int = 503
    name: str = ""
    to: str = ""
    text: str = ""
    seen: int = field(default=0, init=False)


@dataclass
class Record:
    """A line of the request log."""

    host: str
    method: str
    path: str
    range: str
    token: str
    proxied: bool
    connection: int
    time: float
    stage: str = ""
    repository: str = ""
    revision: str = ""
    file: str = ""
    status: int = 0
    first: int = 0  # the offset in the file of the first byte sent
    sent: int = 0  # bytes of the body
    fault: str = ""  # the kind of the last that struck


@dataclass
class Blob:
    store: IO[bytes]
    start: int
    size: int
    git_id: str
    sha256: str  # empty unless the file is in LFS

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self.store.fileno(), size, self.start + offset)

    def xet_hash(self) -> str:
        return hashlib.sha256(self.sha256.encode()).hexdigest()


@dataclass
class Repository:
    access: str = "public"
    commits: dict[str, dict[str, Blob]] = field(default_factory=dict)
    refs: dict[str, str] = field(default_factory=dict)


@dataclass
class Signature:
    repository: str
    commit: str
    file: str
    blob: Blob
    range: str = ""
    get_only: bool = False
    uses: int = -1


@dataclass
class Answer:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    # In place of the body, a span of a file.
    blob: Blob | None = None
    span: range = range(0)


class RefusalError(Exception):
    def __init__(self, status: int, message: str, code: str = "") -> None:
        self.answer = json_answer({"error": message}, status)
        self.answer.headers["X-Error-Message"] = message.encode("ascii", "replace").decode()
        if code:
            self.answer.headers["X-Error-Code"] = code


def json_answer(value: object, status: int = 200) -> Answer:
    return Answer(status, {"Content-Type": "application/json; charset=utf-8"}, json.dumps(value).encode())


def redirect(status: int, location: str) -> Answer:
    return Answer(status, {"Location": location}, f"Redirecting to {location}".encode())


def git_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def lfs_pointer(sha256: str, size: int) -> bytes:
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256}\nsize {size}\n".encode()


def wanted_span(header: str, size: int) -> range | None:
    """None for a Range that is absent or malformed, which asks for the whole file."""
    found = re.fullmatch(r"bytes=(?:(\d+)-(\d*)|-(\d+))", header)
    if not found:
        return None
    if found[3]:
        return range(max(size - int(found[3]), 0), size)
    return range(int(found[1]), min(int(found[2]) + 1, size) if found[2] else size)


class Hub:
    """Listens from its creation until `close`, or the end of a `with` block."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.repositories: dict[str, Repository] = {}
        self.signatures: dict[str, Signature] = {}
        self.faults: list[Fault] = []
        self.log: list[Record] = []
        self.numbers = itertools.count(1)
        self.files = contextlib.ExitStack()
        self.copies = self.files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.tls: ssl.SSLContext | None = None
        self.listeners = {host: socket.create_server((at, 0), backlog=256) for host, at in ADDRESSES.items()}
        self.authorities = {
            host: f"{ADDRESSES[host]}:{listener.getsockname()[1]}"
            for host, listener in self.listeners.items()
        }
        self.endpoint = self.url("hub")
        for host, listener in self.listeners.items():
            listener.setblocking(False)
            threading.Thread(target=self.accept, args=(host,), daemon=True).start()

    def __enter__(self) -> "Hub":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for listener in self.listeners.values():
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self.files.close()

    def url(self, host: str, scheme: str = "http") -> str:
        return f"{scheme}://{self.authorities[host]}"

    def environment(self) -> dict[str, str]:
        """For a client, which also needs an HF_HOME. It goes straight to the mock's hosts. A request for any
        other host ends at the mock's proxy."""
        proxies = dict.fromkeys(["http_proxy", "https_proxy", "all_proxy"], self.url("proxy"))
        proxies["no_proxy"] = ",".join(ADDRESSES.values())
        return {
            "HF_ENDPOINT": self.endpoint,
            "HF_TOKEN": TOKEN,
            "HF_HUB_OFFLINE": "0",
            "TRANSFORMERS_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
        }

    def publish(self, name: str, folder: str | Path, refs: str = "main", access: str = "public") -> str:
        """Commits the folder's files, points the comma-separated `refs` at them, and gives the commit."""
        if access not in ("public", "gated", "private", "disabled"):
            raise ValueError(f"no such access: {access}")
        paths = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*")}
        if not paths:
            raise ValueError(f"{folder} has no files")
        files = {
            file: self.keep(path)
            for file, path in sorted(paths.items())
            if path.is_file() and not file.startswith((".git/", ".cache/"))
        }
        commit = git_id(json.dumps([name, {file: blob.git_id for file, blob in files.items()}]).encode())
        repository = self.repositories.setdefault(name, Repository())
        repository.access = access
        repository.commits[commit] = files
        repository.refs.update((ref, commit) for ref in refs.split(",") if ref)
        return commit

    def keep(self, path: Path) -> Blob:
        """A large file is served from its place. Others are copied, so that a test may then damage them."""
        size = path.stat().st_size
        digest = hashlib.sha256()
        store: IO[bytes]
        if size > LARGEST_COPIED_FILE:
            store, start = self.files.enter_context(path.open("rb")), 0
            while chunk := store.read(CHUNK):
                digest.update(chunk)
        else:
            content = path.read_bytes()
            store, start = self.copies, self.copies.tell()
            store.write(content)
            store.flush()
            if path.suffix in TEXT_SUFFIXES and size <= LARGEST_GIT_FILE:
                return Blob(store, start, size, git_id(content), "")
            digest.update(content)
        return Blob(store, start, size, git_id(lfs_pointer(digest.hexdigest(), size)), digest.hexdigest())

    def fault(self, kind: str, **settings: Any) -> None:
        fault = Fault(kind, **settings)
        fault.on = fault.on or FAULTS.get(kind, "")
        if kind not in FAULTS or fault.on not in STAGES or fault.host not in ("", *ADDRESSES):
            raise ValueError(f"no such fault: {fault}")
        self.faults.append(fault)

    def clear(self) -> None:
        """Forgets the faults and the log, and the unread requests of a client that has just ended."""
        with self.lock:
            for host in self.listeners:
                self.accept_waiting(host)
            self.faults, self.log = [], []

    def requests(self, **conditions: object) -> list[Record]:
        """The logged requests whose fields have these values; after a name with "!", any other value."""
        return [
            record
            for record in self.log
            if all(
                (str(vars(record)[key.rstrip("!")]) == str(value)) != key.endswith("!")
                for key, value in conditions.items()
            )
        ]

    def fetched(self, file: str = "") -> int:
        """The bytes of one file, or of all, that were sent."""
        return sum(
            record.sent
            for record in self.log
            if record.stage == "content" and record.status in (200, 206) and file in ("", record.file)
        )

    def certify(self, path: str | Path) -> str:
        """Writes a certificate with which every host also speaks TLS, and gives the endpoint for that."""
        names = ",".join(f"IP:{address}" for address in ADDRESSES.values())
        request = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock -addext"
        )
        with tempfile.NamedTemporaryFile() as key:
            command = [*request.split(), f"subjectAltName={names}", "-keyout", key.name, "-out", str(path)]
            subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(path, key.name)
        return self.url("hub", "https")

    def obey(self, line: str) -> dict[str, object]:
        """A command is a method's name and its arguments, as a shell would take them."""
        try:
            verb, *words = shlex.split(line)
            settings: dict[str, Any] = dict(word.split("=", 1) for word in words if "=" in word)
            if verb == "fault":
                settings = {key: type(getattr(Fault, key, ""))(value) for key, value in settings.items()}
            commands: dict[str, Any] = {
                "publish": self.publish,
                "fault": self.fault,
                "clear": self.clear,
                "forget": self.repositories.clear,
                "fetched": self.fetched,
                "certify": self.certify,
                "url": self.url,
                "environment": self.environment,
                "requests": lambda **conditions: [vars(record) for record in self.requests(**conditions)],
            }
            return {"result": commands[verb](*(word for word in words if "=" not in word), **settings)}
        except (KeyError, OSError, TypeError, ValueError, subprocess.CalledProcessError) as error:
            return {"error": repr(error)}

    def accept(self, host: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            while select.select([self.listeners[host]], [], []):
                self.accept_waiting(host)

    def accept_waiting(self, host: str) -> None:
        with self.lock, contextlib.suppress(BlockingIOError):
            while True:
                connection = Connection(self, host, self.listeners[host].accept()[0])
                threading.Thread(target=connection.serve, daemon=True).start()


class Exchange:
    """Works out the answer to one request."""

    def __init__(self, hub: Hub, record: Record, target: str, headers: dict[str, str], scheme: str) -> None:
        self.hub, self.record, self.target, self.headers, self.scheme = hub, record, target, headers, scheme
        self.query = dict(parse_qsl(urlsplit(target).query))
        self.faults: dict[str, Fault] = {}
        self.candidates = list(hub.faults)
        self.tried: set[int] = set()

    def enter(self, stage: str, span: range = range(0)) -> None:
        """Finds the faults that strike at this stage."""
        record = self.record
        record.stage = stage
        with self.hub.lock:
            for fault in self.candidates:
                if (
                    id(fault) not in self.tried
                    and fault.on in ("any", stage)
                    and fault.host in ("", record.host)
                    and fault.file in ("", record.file)
                    and (fault.at < 0 or fault.at in span)
                ):
                    self.tried.add(id(fault))
                    fault.seen += 1
                    if fault.seen > fault.skip and not 0 < fault.times < fault.seen - fault.skip:
                        self.faults[fault.kind] = fault
                        record.fault = fault.kind

    def substitute(self) -> Answer | None:
        """The answer that a fault gives in place of the true one."""
        if fault := self.faults.get("answer"):
            return Answer(fault.status, {"Location": fault.to} if fault.to else {}, fault.text.encode())
        if fault := self.faults.get("html"):
            page = f"<!DOCTYPE html>\n<html><body><h1>Blocked</h1>{fault.text}</body></html>\n"
            return Answer(fault.status, {"Content-Type": "text/html"}, page.encode())
        if fault := self.faults.get("rate-limit") or self.faults.get("retry-after"):
            answer = RefusalError(429, "We had to rate limit your IP.").answer
            left = int(fault.kind == "retry-after")
            answer.headers["RateLimit"] = f'"resolvers";r={left};t={299 if left else int(fault.seconds)}'
            answer.headers["RateLimit-Policy"] = '"fixed window";"resolvers";q=3000;w=300'
            if left:
                answer.headers["Retry-After"] = str(int(fault.seconds))
            return answer
        if "redirect-loop" in self.faults:
            return redirect(307, self.target)
        if (fault := self.faults.get("renamed")) and fault.name == self.record.repository:
            return redirect(307, self.target.replace(fault.name, fault.to, 1))
        return None

    def answer(self) -> Answer:
        try:
            return self.from_cdn() if self.record.host == "cdn" else self.from_hub()
        except RefusalError as refusal:
            return refusal.answer

    def from_hub(self) -> Answer:
        """The foreign host answers as the Hub does, so only the log shows that a client went there."""
        record = self.record
        name = r"(?P<name>[^/]+/[^/]+)"
        rest = r"/(?P<revision>[^/]+)(?:/(?P<file>.+))?"
        routes = {
            "content": rf"/api/resolve-cache/models/{name}{rest}",
            "revision": rf"/api/models/{name}(?:/revision{rest})?",
            "tree": rf"/api/models/{name}/tree{rest}",
            "refs": rf"/api/models/{name}/refs",
            "auth-check": rf"/api/models/{name}/auth-check",
            "resolve": rf"/{name}/resolve{rest}",
        }
        for stage, pattern in routes.items():
            # A mirror's endpoint may have a path.
            if found := re.fullmatch(rf"(?P<prefix>/mirror)?{pattern}", record.path):
                parts = {key: unquote(part) for key, part in found.groupdict().items() if part}
                record.repository, record.file = parts["name"], parts.get("file", "")
                record.revision = parts.get("revision", "main")
                self.enter(stage)
                return self.substitute() or self.from_repository(stage, parts.get("prefix", ""))
        raise RefusalError(404, "Sorry, we can't find the page you are looking for.")

    def admit(self, reads_files: bool) -> Repository:
        name, token = self.record.repository, self.record.token
        if token not in ("", TOKEN, STRANGER_TOKEN, WEAK_TOKEN):
            raise RefusalError(401, "Invalid credentials in Authorization header")
        repository = self.hub.repositories.get(name)
        if not repository or (repository.access == "private" and token != TOKEN):
            if token:
                raise RefusalError(404, "Repository not found", "RepoNotFound")
            raise RefusalError(401, "Invalid username or password.")
        if repository.access == "disabled":
            raise RefusalError(403, "Access to this resource is disabled.")
        if reads_files and token == WEAK_TOKEN:
            raise RefusalError(403, "Please enable access to this repository in your token's settings.")
        if reads_files and repository.access == "gated" and token != TOKEN:
            raise RefusalError(403 if token else 401, f"Access to model {name} is restricted.", "GatedRepo")
        return repository

    def from_repository(self, stage: str, prefix: str) -> Answer:
        record = self.record
        repository = self.admit(stage in ("auth-check", "resolve", "content"))
        if fault := self.faults.get("push"):
            repository.refs["main"] = fault.to
        if stage == "auth-check":
            return Answer(200, body=b"OK")
        if stage == "refs":
            return json_answer(list_refs(repository))
        commit = repository.refs.get(record.revision, record.revision)
        if commit not in repository.commits or (stage == "revision" and record.file):
            raise RefusalError(404, f"Invalid rev id: {quote(record.revision)}", "RevisionNotFound")
        files = repository.commits[commit]
        if stage == "revision":
            siblings = {} if "expand" in self.query else {"siblings": [{"rfilename": file} for file in files]}
            return json_answer({"id": record.repository, "sha": commit, **siblings})
        if stage == "tree":
            return self.list_tree(files)
        if record.file in files:
            answer = self.resolve(commit, files[record.file], prefix)
        else:
            answer = RefusalError(404, "Entry not found", "EntryNotFound").answer
        answer.headers["X-Repo-Commit"] = commit
        return answer

    def list_tree(self, files: dict[str, Blob]) -> Answer:
        top = self.record.file + "/" if self.record.file else ""
        entries: dict[str, dict[str, object]] = {}
        for path, blob in files.items():
            for slash in re.finditer("/", path):
                folder = path[: slash.start()]
                entries[folder] = {"type": "directory", "oid": git_id(folder.encode()), "size": 0}
            entries[path] = {"type": "file", "oid": blob.git_id, "size": blob.size}
            if blob.sha256:
                hidden = "*" * 64 if "asterisks" in self.faults else ""
                pointer_size = len(lfs_pointer(blob.sha256, blob.size))
                lfs = {"oid": hidden or blob.sha256, "size": blob.size, "pointerSize": pointer_size}
                entries[path] |= {"lfs": lfs, "xetHash": hidden or blob.xet_hash()}
        recursive = self.query.get("recursive", "").lower() in ("true", "1")
        listing = [
            entry | {"path": path}
            for path, entry in entries.items()
            if path.startswith(top) and (recursive or "/" not in path[len(top) :])
        ]
        if not listing:
            raise RefusalError(404, "Entry not found", "EntryNotFound")
        if fault := self.faults.get("extra-entry"):
            listing.append({"type": "file", "oid": git_id(b"{}"), "size": 2, "path": unquote(fault.name)})

        size = 50 if self.query.get("expand", "").lower() == "true" else 1000
        size = self.faults["pages"].size if "pages" in self.faults else size
        first = int(self.query.get("cursor", "0=").removesuffix("="))
        answer = json_answer(listing[first : first + size])
        if first + size < len(listing) or "page-loop" in self.faults:
            host = self.hub.url("foreign" if "foreign-link" in self.faults else "hub", self.scheme)
            cursor = f"{first if 'page-loop' in self.faults else first + size}="
            page = f"{host}{self.record.path}?{urlencode(self.query | {'cursor': cursor})}"
            answer.headers["Link"] = f'<{host}{self.record.path}>; rel="first", <{page}>; rel="next"'
        return answer

    def resolve(self, commit: str, blob: Blob, prefix: str) -> Answer:
        record = self.record
        if not blob.sha256 and (record.stage == "content" or "no-redirect" in self.faults):
            return self.content(blob, blob.git_id)
        if not blob.sha256:
            path = f"{prefix}/api/resolve-cache/models/{record.repository}/{commit}/{quote(record.file)}"
            answer = redirect(307, f"{path}?etag=%22{blob.git_id}%22")
            answer.headers["X-Linked-Etag"] = f'"{blob.git_id}"'
            return answer

        signature = Signature(
            record.repository, commit, record.file, blob, get_only="get-only" in self.faults
        )
        signature.range = record.range if "range-bound" in self.faults else ""
        signature.uses = self.faults["expire"].size if "expire" in self.faults else -1
        # A client that decodes or encodes the URL again spoils it.
        target = (
            f"/xet-bridge/{blob.xet_hash()}?Expires={int(time.time()) + 3600}&type=inline%3B+name%3D%22"
            f"{quote(record.file, safe='')}%22&Signature={SIGNATURE}{next(self.hub.numbers)}%7e~_"
        )
        self.hub.signatures[target] = signature
        answer = redirect(
            302, self.hub.url("cdn", "http" if "plain-http" in self.faults else self.scheme) + target
        )
        answer.headers["X-Linked-Etag"] = f'"{blob.sha256}"'
        answer.headers["X-Linked-Size"] = str(blob.size)
        answer.headers["X-Xet-Hash"] = blob.xet_hash()
        return answer

    def from_cdn(self) -> Answer:
        record = self.record
        signature = self.hub.signatures.get(self.target)
        if not signature:
            return Answer(403, body=b"Auth failed: invalid signature")
        record.repository, record.revision = signature.repository, signature.commit
        record.file, record.stage = signature.file, "content"
        if signature.get_only and record.method != "GET":
            return Answer(403, body=b"Auth failed: invalid method")
        if signature.range not in ("", record.range):
            return Answer(403, body=b"Auth failed: invalid range")
        with self.hub.lock:
            if signature.uses == 0:
                # Storage services quote the request in their errors.
                return Answer(403, body=f"Request has expired: {self.target}".encode())
            signature.uses -= 1
        return self.content(signature.blob, signature.blob.xet_hash())

    def content(self, blob: Blob, etag: str) -> Answer:
        whole = range(blob.size)
        span = wanted_span(self.record.range, blob.size)
        self.enter("content", range(0) if self.record.method == "HEAD" else whole if span is None else span)
        if answer := self.substitute():
            return answer
        gzipped = "gzip-if-offered" in self.faults and "gzip" in self.headers.get("accept-encoding", "")
        if span is None and (fault := self.faults.get("need-range")) and blob.size >= fault.size:
            return Answer(400, body=b"The file is too large to send whole")
        answer = Answer(200, {"ETag": f'"{etag}"', "Accept-Ranges": "bytes"}, blob=blob, span=whole)
        if span is not None and not gzipped and "ignore-range" not in self.faults:
            if not span:
                return Answer(416, {"Content-Range": f"bytes */{blob.size}"})
            if "wrong-range" in self.faults:
                span = range(span.start + 1, min(span.stop + 1, blob.size))
            total = blob.size + ("wrong-total" in self.faults)
            answer.status, answer.span = 206, span
            answer.headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{total}"
        if gzipped or "gzip" in self.faults:
            answer.headers["Content-Encoding"] = "gzip"
            answer.body, answer.blob = gzip.compress(blob.read(answer.span.start, len(answer.span)), 1), None
        elif fault := self.faults.get("overlong"):
            answer.body, answer.blob = (
                blob.read(answer.span.start, len(answer.span)) + bytes(fault.size),
                None,
            )
        return answer


def list_refs(repository: Repository) -> dict[str, list[dict[str, str]]]:
    """A name such as v1 is a tag."""
    groups: dict[str, list[dict[str, str]]] = {"branches": [], "tags": [], "converts": [], "pullRequests": []}
    for name, commit in repository.refs.items():
        if name.startswith("refs/"):
            group, ref = "pullRequests" if name.startswith("refs/pr/") else "converts", name
            name = name.split("/", 2)[2]
        elif re.match(r"v\d", name):
            group, ref = "tags", f"refs/tags/{name}"
        else:
            group, ref = "branches", f"refs/heads/{name}"
        groups[group].append({"name": name, "ref": ref, "targetCommit": commit})
    return groups


class Connection:
    """Speaks HTTP/1.1 to one client, and has the faults of the wire."""

    def __init__(self, hub: Hub, host: str, client: socket.socket) -> None:
        self.hub, self.host, self.client = hub, host, client
        self.number = next(hub.numbers)
        self.log = hub.log
        self.proxied = host == "proxy"
        self.scheme = "http"
        self.fresh = True
        self.reader = client.makefile("rb")

    def serve(self) -> None:
        # A client may go at any time, and a closed hub has closed its files.
        with contextlib.suppress(OSError, ValueError):
            self.client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.start_tls_if_asked()
            while line := self.reader.readline().decode("latin-1"):
                self.serve_request(*line.split()[:2])
        self.reader.close()
        self.client.close()

    def start_tls_if_asked(self) -> None:
        if self.hub.tls and self.client.recv(1, socket.MSG_PEEK) == b"\x16":
            self.reader.close()
            self.client = self.hub.tls.wrap_socket(self.client, server_side=True)
            self.reader, self.scheme = self.client.makefile("rb"), "https"

    def read_headers(self) -> Iterator[tuple[str, str]]:
        while line := self.reader.readline().decode("latin-1").strip():
            name, _, value = line.partition(":")
            yield name.lower(), value.strip()

    def serve_request(self, method: str, target: str) -> None:
        headers = dict(self.read_headers())
        body = self.reader.read(int(headers.get("content-length", 0)))
        if target == "/_mock":
            self.send_head(answer := json_answer(self.hub.obey(body.decode())))
            self.client.sendall(answer.body)
            return
        host = self.host
        if host == "proxy":
            authority = target if method == "CONNECT" else urlsplit(target).netloc
            host = next((name for name, own in self.hub.authorities.items() if own == authority), "proxy")
            if host != "proxy" and method != "CONNECT":
                target = target.partition(authority)[2]
        token = headers.get("authorization", "").removeprefix("Bearer ")
        path, span = target.partition("?")[0], headers.get("range", "")
        record = Record(host, method, path, span, token, self.proxied, self.number, time.monotonic())
        with self.hub.lock:
            if self.log is not self.hub.log:
                raise ConnectionAbortedError("the log has been cleared since this connection began")
            self.log.append(record)
            exchange = Exchange(self.hub, record, target, headers, self.scheme)

        if host == "proxy":
            self.send(Answer(403, body=b"The mock's proxy serves only the mock"), record, {})
        elif method == "CONNECT":
            self.client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            record.status, self.host = 200, host
            self.start_tls_if_asked()
        else:
            self.send(exchange.answer(), record, exchange.faults)

    def send_head(self, answer: Answer) -> None:
        size = len(answer.span) if answer.blob else len(answer.body)
        headers = answer.headers | {"Content-Length": str(size), "X-Request-Id": f"Root=1-mock-{self.number}"}
        lines = [f"HTTP/1.1 {answer.status} {HTTPStatus(answer.status).phrase}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self.client.sendall("\r\n".join([*lines, "", ""]).encode())

    def send(self, answer: Answer, record: Record, faults: dict[str, Fault]) -> None:
        if fault := faults.get("delay"):
            time.sleep(fault.seconds * (2 if self.fresh else 1))
        self.fresh = False
        if fault := faults.get("silence") or faults.get("drop"):
            self.break_off(fault)
        record.status, record.first = answer.status, answer.span.start
        self.send_head(answer)
        if record.method == "HEAD":
            return
        span = answer.span if answer.blob else range(len(answer.body))
        if fault := faults.get("stall") or faults.get("cut") or faults.get("reset"):
            count = (
                fault.at - span.start if fault.at >= 0 else fault.size if fault.size >= 0 else len(span) // 2
            )
            if count < len(span):
                self.send_body(answer, span[:count], record, faults)
                self.break_off(fault)
                span = span[count:]
        self.send_body(answer, span, record, faults)

    def send_body(self, answer: Answer, span: range, record: Record, faults: dict[str, Fault]) -> None:
        flip, cap, blob = faults.get("flip"), faults.get("cap"), answer.blob
        step = min(CHUNK, cap.size // 20 + 1) if cap else CHUNK
        began = time.monotonic()
        for offset in span[::step]:
            size = min(step, span.stop - offset)
            if cap:
                time.sleep(max(began + (offset + size - span.start) / cap.size - time.monotonic(), 0))
            # Counted first, so that the log is whole by the time a client has its bytes.
            record.sent += size
            if blob and not flip and self.scheme == "http":
                while size:
                    sent = os.sendfile(self.client.fileno(), blob.store.fileno(), blob.start + offset, size)
                    if not sent:
                        raise ConnectionAbortedError("a published file has shrunk")
                    offset, size = offset + sent, size - sent
                continue
            chunk = bytearray(blob.read(offset, size) if blob else answer.body[offset : offset + size])
            if flip and 0 <= flip.at - offset < size:
                chunk[flip.at - offset] ^= 1
            self.client.sendall(chunk)

    def break_off(self, fault: Fault) -> None:
        """Ends the connection, unless the fault is a pause that the client sits out."""
        if fault.kind in ("stall", "silence"):
            if not select.select([self.client], [], [], fault.seconds or None)[0]:
                return
        elif fault.kind != "cut":
            self.client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        raise ConnectionAbortedError(fault.kind)


def main() -> None:
    with Hub() as hub:
        print(json.dumps({"result": hub.environment()}), flush=True)
        for line in sys.stdin:
            print(json.dumps(hub.obey(line)), flush=True)


if __name__ == "__main__":
    main()
