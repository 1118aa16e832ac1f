"""Copies what fsspec URLs name to this machine.

A remote folder is first sketched as files that have only their two ends. The core chooses among
those as it does in any log folder, and only what it chose is downloaded.
"""

import hashlib
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Any

from xplainer import _core, _http
from xplainer._cache import Cache
from xplainer._errors import Error, InputError, MissingInputError, require
from xplainer._inputs import check_local_url, shown
from xplainer._progress import INTERVAL_SECONDS, progress

# What file systems call the facts that change with a file's content.
TIME_KEYS = ("mtime", "LastModified", "updated", "last_modified")
VERSION_KEYS = ("ETag", "etag", "generation", "Last-Modified", *TIME_KEYS)
RANGES_AT_ONCE = 128
MOST_DOWNLOADS = 16
PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs"}


@dataclass(frozen=True)
class RemoteFile:
    url: str
    system: Any
    info: Mapping[str, Any]

    def cache_key(self) -> str | None:
        """None if nothing would tell that the file has changed."""
        versions = [str(self.info[key]) for key in VERSION_KEYS if self.info.get(key)]
        identity = repr((self.url, self.info.get("size"), versions[:1]))
        return hashlib.sha256(identity.encode()).hexdigest() if versions else None

    def stamp(self, path: Path) -> None:
        """The newest run may have to be told by its files' times."""
        written = next((self.info[key] for key in TIME_KEYS if self.info.get(key)), 0)
        if isinstance(written, str):
            written = datetime.fromisoformat(written.replace("Z", "+00:00"))
        seconds = written.timestamp() if isinstance(written, datetime) else written
        os.utime(path, (seconds, seconds))


def failure_of(url: str, cause: BaseException) -> InputError:
    status = _http.status_of(cause)
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        return MissingInputError(f"{url}: there is no such file; {_http.describe(status)}")
    if status:
        return InputError(f"{url}: cannot fetch it: {_http.describe(status)}")
    if isinstance(cause, FileNotFoundError):
        return MissingInputError(f"{url}: there is no such file or folder; check the URL")
    said = str(cause) or type(cause).__name__
    return InputError(f"{url}: cannot fetch it: {said}; check the URL and your credentials")


@contextmanager
def blaming(url: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    # Each file system has exceptions of its own. A traceback of one would show the whole URL.
    except Exception as error:
        raise failure_of(shown(url), _http.first_cause(error)) from None


def url_within(folder_url: str, relative: PurePosixPath) -> str:
    first, chain, rest = folder_url.partition("::")
    folder = first if first.endswith("/") else f"{first}/"
    return f"{folder}{relative}{chain}{rest}"


class Mirror:
    def __init__(self, storage_options: Mapping[str, Any]) -> None:
        self._fsspec = require("fsspec", "reading a URL", "cloud")
        self._storage_options = storage_options
        self._cache = Cache()
        self.close = self._cache.close
        self.files: dict[Path, RemoteFile] = {}
        self._filled: set[Path] = set()
        # Each sketch's path and URL.
        self.copies: list[tuple[bytes, bytes]] = []

    def sketch(self, url: str) -> Path:
        """An empty file, or a tree of them, in the image of what `url` names."""
        if package := PACKAGES.get(url.partition("://")[0]):
            require(package, f"reading {shown(url)}", "cloud")
        with blaming(url):
            system, remote = _http.open_url(self._fsspec, url, self._storage_options)
            system.invalidate_cache()
            info = system.info(remote)
            name = PurePosixPath(
                os.fsdecode(_core.without_url_secrets(os.fsencode(remote))).partition("?")[0]
            ).name
            local = self._cache.folder / str(len(self.copies)) / (name.lstrip(".") or "folder")
            self.copies.append((os.fsencode(local), os.fsencode(url.rstrip("/"))))
            if info["type"] != "directory":
                self._sketch_file(local, RemoteFile(url, system, {**info, "name": remote}))
                return local
            local.mkdir(parents=True)
            for path, each in system.find(remote, detail=True).items():
                relative = PurePosixPath(path.removeprefix(remote).lstrip("/"))
                # Buckets have objects that only mark a folder, and names that no disk can hold.
                if not path.endswith("/") and relative.parts and ".." not in relative.parts:
                    file = RemoteFile(url_within(url, relative), system, {**each, "name": path})
                    self._sketch_file(local / relative, file)
            self._fetch_ends(system, local)
            return local

    def files_in(self, sketch: Path) -> list[Path]:
        return [path for path in self.files if path.is_relative_to(sketch)]

    def fill(self, paths: Iterable[Path]) -> None:
        """Gives the sketched files among `paths` their content."""
        missing = []
        for path in filter(self._is_sketch, paths):
            self._filled.add(path)
            file = self.files[path]
            check_local_url(file.url)
            key = file.cache_key()
            path.unlink()
            if key is None or not self._cache.take(key, path):
                missing.append(path)
        try:
            if missing:
                self._download_all(missing)
        finally:
            self._cache.evict()

    def choose(self, sketch: Path, run: bytes | None, each_run: bool) -> list[Path]:
        """The files of its run, or of each of its repeats."""
        if not sketch.is_dir():
            return [sketch]
        while True:
            needed = _core.files_needed(os.fsencode(sketch), run, each_run, self.copies)
            chosen, unclear = ([Path(os.fsdecode(path)) for path in each] for each in needed)
            if not any(map(self._is_sketch, unclear)):
                return chosen
            self.fill(unclear)

    def fill_runs(self, sketch: Path, run: bytes | None, each_run: bool) -> None:
        """A whole file may say more than its ends did, so the core chooses again."""
        while chosen := list(filter(self._is_sketch, self.choose(sketch, run, each_run))):
            self.fill(chosen)

    def _is_sketch(self, path: Path) -> bool:
        return path in self.files and path not in self._filled

    def _sketch_file(self, path: Path, file: RemoteFile) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        file.stamp(path)
        self.files[path] = file

    def _fetch_ends(self, system: Any, sketch: Path) -> None:
        """They say whose a profile is, and when it was captured."""
        parts = []
        for name, head, tail in _core.ends_to_sketch(os.fsencode(sketch)):
            path = Path(os.fsdecode(name))
            size = self.files[path].info.get("size")
            if size is None or size <= head + tail:
                parts += [(path, 0, size or head)] if size != 0 else []
                continue
            os.truncate(path, size)
            parts += [(path, 0, head), *([(path, size - tail, size)] if tail else [])]
        for first in range(0, len(parts), RANGES_AT_ONCE):
            paths, starts, ends = zip(*parts[first : first + RANGES_AT_ONCE], strict=True)
            names = [self.files[path].info["name"] for path in paths]
            contents = system.cat_ranges(names, list(starts), list(ends))
            for path, start, end, content in zip(paths, starts, ends, contents, strict=True):
                # An old run may be archived. If it is chosen, its download says what is wrong.
                if isinstance(content, Exception) and ".json" in path.name:
                    raise content
                if not isinstance(content, Exception):
                    with path.open("r+b") as file:
                        # Some servers send the whole file for any range.
                        file.seek(0 if len(content) > end - start else start)
                        file.write(content)
                self.files[path].stamp(path)

    def _download_all(self, paths: Sequence[Path]) -> None:
        files = [self.files[path] for path in paths]
        sizes = [file.info.get("size") for file in files]
        total = f" of {sum(size or 0 for size in sizes) / 1e6:.1f} MB" if all(sizes) else " MB"
        fetched_bytes = dict.fromkeys(paths, 0)
        abandoned = threading.Event()

        def download(path: Path) -> None:
            def note(_size: int | None, done: int, **_: object) -> None:
                if abandoned.is_set():
                    raise Error("the download was abandoned")
                fetched_bytes[path] = done

            file = self.files[path]
            with blaming(file.url):
                callback = self._fsspec.Callback(hooks={"progress": note})
                file.system.get_file(file.info["name"], str(path), callback=callback)
                file.stamp(path)
                if key := file.cache_key():
                    self._cache.keep(key, path)

        # Other file systems, such as FTP's, have one connection, which threads cannot share.
        threads = MOST_DOWNLOADS if all(file.system.async_impl for file in files) else 1
        what = paths[0].name if len(paths) == 1 else f"{len(paths)} files"
        with ThreadPoolExecutor(threads) as pool, progress(f"Fetching {what}") as show:
            show(f"0.0{total}")
            try:
                for pending in [pool.submit(download, path) for path in paths]:
                    while wait([pending], timeout=INTERVAL_SECONDS).not_done:
                        show(f"{sum(fetched_bytes.values()) / 1e6:.1f}{total}")
                    pending.result()
            finally:
                abandoned.set()
                pool.shutdown(cancel_futures=True)
