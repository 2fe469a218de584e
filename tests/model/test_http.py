"""The way to the API: TLS, proxies, kept connections, tokens, and servers that answer oddly. All are on loopback."""

import asyncio
import gc
import ssl
import weakref
from contextlib import AsyncExitStack, suppress
from functools import partial

import anthropic
import pytest
import trustme
from anthropic.lib.credentials import AccessToken

from tests.support.fleet import until
from turnfleet import ConfigError, ModelOptions
from turnfleet_worker.model.api import Api
from turnfleet_worker.model.draft import Draft
from turnfleet_worker.model.errors import ModelError
from turnfleet_worker.model.request import plain_request

EVENTS = (
    b'data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":"hello"}}\n\n'
    b'data: {"type":"message_stop"}\n\n'
)
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(EVENTS), EVENTS)
HANG_UP = b"<hang up>"
FAILING = b'HTTP/1.0 200 OK\r\n\r\ndata: {"type":"error","error":{"type":"overloaded_error"}}\n\n' + HANG_UP


class Site:
    """Answers each request with the next of `answers`, and then with `CHUNKED`. It also acts as a proxy."""

    def __init__(self, answers, piece):
        self.answers, self.piece, self.heads, self.connections = list(answers), piece, [], 0

    async def serve(self, reader, writer):
        self.connections += 1
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
                if head.startswith("CONNECT") and not self.answers:
                    await self._tunnel(int(head.split()[1].rpartition(":")[2]), reader, writer)
                    break
                await reader.readexactly(int(head.partition("Content-Length:")[2].strip() or 0))
                answer, hangs_up, _ = (self.answers.pop(0) if self.answers else CHUNKED).partition(HANG_UP)
                for at in range(0, len(answer), self.piece):
                    writer.write(answer[at : at + self.piece])
                    await asyncio.sleep(0)
                if hangs_up:
                    break
        writer.close()

    async def _tunnel(self, port, reader, writer):
        async def copy(source, sink):
            while data := await source.read(65536):
                sink.write(data)
            sink.close()

        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


@pytest.fixture
async def stack(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def site(stack, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    async def start(*answers, certificate=None, piece=1 << 20):
        site, tls = Site(answers, piece), certificate and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if tls:
            authority.issue_cert(certificate).configure_cert(tls)
        server = await asyncio.start_server(site.serve, "127.0.0.1", 0, ssl=tls)
        stack.callback(server.close)
        site.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return site

    return start


@pytest.fixture
def connect(stack):
    def connect(url, key="key"):
        api = Api(url, key)
        stack.push_async_callback(api.aclose)
        return partial(call, api)

    return connect


async def call(api, **headers):
    """The reply's text, or why there is none."""
    request, draft = plain_request("m", ModelOptions(), "step", 1, "", "hi"), Draft("a", ())
    try:
        await api.stream(request._replace(headers=headers), draft, lambda *_: None, lambda: None)
    except ModelError as error:
        return f"{error.cause}: {error.detail}"
    return draft.text


@pytest.mark.parametrize("piece", [1, 7, 1 << 20])
@pytest.mark.parametrize(
    ("answer", "expected", "connections"),
    [
        (CHUNKED, "hello", 1),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + CHUNKED, "hello", 1),
        (b"HTTP/1.0 200 OK\r\n\r\n" + EVENTS + HANG_UP, "hello", 2),
        (CHUNKED.replace(b"OK", b"OK\r\nConnection: close", 1), "hello", 2),
        (CHUNKED[:90] + HANG_UP, "connection: the stream ended early", 2),
        (HANG_UP, "connection: the connection failed (ConnectionResetError)", 2),
        (b"SSH-2.0-OpenSSH\r\n", "connection: the connection failed (ConnectionError)", 2),
        (b"HTTP/1.0 407 No\r\n\r\n" + HANG_UP, "final: HTTP 407", 2),
        (b"HTTP/1.1 502 Bad\r\nContent-Length: 4\r\n\r\nOops", "server_error: HTTP 502: Oops", 1),
        (
            b"HTTP/1.1 307 Go\r\nLocation: /x\r\nContent-Length: 0\r\n\r\n",
            "final: HTTP 307: ANTHROPIC_BASE_URL redi",
            1,
        ),
    ],
)
async def test_a_connection_is_kept_only_after_a_whole_response(site, connect, piece, answer, expected, connections):
    server = await site(answer, piece=piece)
    ask = connect(server.url)
    assert (await ask()).startswith(expected)
    assert (await ask(), server.connections) == ("hello", connections)


async def test_headers_without_end_are_refused(site, connect):
    server = await site(b"HTTP/1.1 200 OK\r\nX: " + b"x" * (1 << 20))
    assert (await connect(server.url)()).startswith("connection")


async def test_a_proxys_page_is_cut_to_its_title_lest_its_markup_be_taken_to_blame_images(site, connect):
    page = b'\n<html><meta content="x"><TITLE>\n Blocked\n</TITLE><style>p { background-image: none }</style></html>'
    server = await site(b"HTTP/1.0 400 No\r\nContent-Type: text/html; charset=utf-8\r\n\r\n" + page + HANG_UP)
    assert await connect(server.url)() == "rejected: HTTP 400: Blocked"


@pytest.mark.parametrize("answer", [CHUNKED, HANG_UP, b"HTTP/1.0 529 Busy\r\n\r\n" + HANG_UP, FAILING])
async def test_a_calls_data_is_freed_without_waiting_for_the_garbage_collector(site, stack, answer):
    api = Api((await site(answer)).url, "key")
    stack.push_async_callback(api.aclose)
    stack.callback(gc.enable)
    gc.disable()
    held = weakref.ref(on_news := lambda: None)  # by every frame that holds the request

    with suppress(ModelError):
        request = plain_request("m", ModelOptions(), "step", 1, "", "hi")
        await api.stream(request, Draft("a", ()), lambda *_: None, on_news)
    del on_news

    await until(lambda: held() is None, timeout=2)


async def test_the_key_goes_only_to_a_server_with_the_right_certificate(site, connect):
    right, wrong = await site(certificate="127.0.0.1"), await site(certificate="other.example")
    assert await connect(f"{right.url}/base/", "key\n")() == "hello"
    assert right.heads[0].startswith("POST /base/v1/messages ") and "authorization: Bearer key\r\n" in right.heads[0]
    assert "SSLCertVerificationError" in await connect(wrong.url)()
    assert wrong.heads == []


@pytest.mark.parametrize("proxy_certificate", [None, "127.0.0.1"])
async def test_tls_goes_through_the_environments_proxy_unread(site, connect, monkeypatch, proxy_certificate):
    server = await site(certificate="127.0.0.1")
    proxy = await site(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n", certificate=proxy_certificate)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("://", "://me:p%40ss@"))
    ask = connect(server.url)

    assert [await ask() for _ in range(3)] == ["connection: the proxy answered HTTP 407", "hello", "hello"]
    assert len(proxy.heads) == 2 and "Proxy-Authorization: Basic bWU6cEBzcw==" in proxy.heads[1]
    assert "Bearer" not in proxy.heads[1] and "Proxy-" not in server.heads[0]


async def test_plain_http_is_forwarded_by_the_proxy_unless_it_is_exempt(site, connect, monkeypatch):
    server, proxy = await site(), await site()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert await connect(server.url)() == "hello"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert await connect(server.url)() == "hello"
    assert [site.heads[0].split()[1] for site in (proxy, server)] == [f"{server.url}/v1/messages", "/v1/messages"]


async def test_a_token_that_was_refused_is_replaced(site, connect, monkeypatch):
    tokens = iter(["old", "new"])
    sdk = partial(anthropic.AsyncAnthropic, credentials=lambda **_: AccessToken(token=next(tokens), expires_at=None))
    monkeypatch.setattr(anthropic, "AsyncAnthropic", sdk)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "anthropic-beta: theirs")
    server = await site(b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n")
    ask = connect(server.url, None)

    assert (await ask()).startswith("authentication")
    assert await ask(**{"anthropic-beta": "ours"}) == "hello"
    assert ["Bearer old" in server.heads[0], "Bearer new" in server.heads[1]] == [True, True]
    assert "anthropic-beta: theirs,ours,oauth" in server.heads[1]


@pytest.mark.parametrize(
    ("url", "key"),
    [("http://127.0.0.1:1", "a\r\nX: secret"), ("ftp://127.0.0.1", "k"), ("http://a:secret@127.0.0.1", "k")],
)
def test_an_unusable_key_or_address_is_refused_at_the_start_without_being_quoted(url, key):
    with pytest.raises(ConfigError) as refusal:
        Api(url, key)
    assert "secret" not in str(refusal.value)
