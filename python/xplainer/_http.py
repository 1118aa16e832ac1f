"""What fsspec needs to fetch an HTTP URL exactly as it was given, and to say why it could not."""

import re
import string
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

# The last link of a chain such as zip://a.pb::https://host/a.zip, or the whole URL.
HTTP_PART = re.compile(r"(?:^|::)(?P<origin>(?P<scheme>https?)://[^/?]*)(?P<rest>.*)", re.DOTALL)


def open_url(fsspec: Any, url: str, storage_options: Mapping[str, Any]) -> tuple[Any, str]:
    """A file system and the path in it, as `url_to_fs` gives.

    A signature covers a URL's bytes, so nothing is decoded, here or after a redirect. Only what a
    request cannot hold, such as a space, is escaped.
    """
    http = HTTP_PART.search(url)
    if http is None:
        system, path = fsspec.url_to_fs(url, **storage_options)
        return system, path
    scheme = http["scheme"]
    sent = url[: http.start("rest")] + quote(
        http["rest"], safe=string.punctuation, errors="surrogateescape"
    )
    others = dict(storage_options)
    own = others.pop(scheme, {})
    # fsspec would take a "::" in its query or its IPv6 address for a chain.
    if http.start() == 0:
        return fsspec.filesystem(scheme, **as_given(fsspec, scheme, own | others)), sent
    system, path = fsspec.url_to_fs(sent, **others, **{scheme: as_given(fsspec, scheme, own)})
    return system, path


def as_given(fsspec: Any, scheme: str, options: Mapping[str, Any]) -> dict[str, Any]:
    chosen = fsspec.config.conf.get(scheme, {}) | dict(options)
    client = {"requote_redirect_url": False} | (chosen.get("client_kwargs") or {})
    return {"encoded": True, **chosen, "client_kwargs": client}


def first_cause(error: BaseException) -> BaseException:
    """fsspec reports any failure of an HTTP request as a missing file, caused by the true one."""
    cause = error.__cause__
    from_http = isinstance(error, FileNotFoundError) and HTTP_PART.match(str(error))
    return cause if from_http and cause else error


def status_of(error: BaseException) -> int | None:
    status = getattr(error, "status", None)
    return status if isinstance(status, int) and status >= HTTPStatus.BAD_REQUEST else None


def describe(status: int) -> str:
    """In the standard's words, since a server's own may quote the URL's query."""
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        remedy = "check your credentials, and that a signed URL is whole and has not expired"
    elif status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        remedy = "try again later"
    else:
        remedy = "check the URL"
    return f"the server answered HTTP {status}{phrase}; {remedy}"
