import json

import pytest

from tests.test_imports import loaded_by
from turnfleet import ConfigError
from turnfleet_tools.mcp import McpServer, mcp_servers

SERVERS = {
    "files": {"command": "npx", "args": ["C:\\Users\\Zoë", 8080], "env": {"DEBUG": True, "KEY": "${UNSET}"}},
    "Our Wiki": {"type": "http", "url": "${WIKI_URL}", "headers": {"Authorization": "Bearer ${UNSET}"}},
    "old": {"type": "sse", "url": "${OLD_URL}", "disabled": True},
}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "mcp.json"
    path.write_text(json.dumps({"mcpServers": SERVERS}))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("key", ["mcpServers", "servers"])
def test_a_file_is_read_as_it_was_saved_and_needs_no_variables_yet(path, encoding, key):
    path.write_text(json.dumps({key: SERVERS}, indent="\t", ensure_ascii=False), encoding, newline="\r\n")

    files, wiki = mcp_servers(path, trusted=["Our Wiki"], pool="mcp")

    assert (files.name, files.trusted, files.pool) == ("files", False, "mcp")
    assert (files.address.args, files.address.env) == (["C:\\Users\\Zoë", "8080"], {"DEBUG": "true", "KEY": "${UNSET}"})
    assert (wiki.name[:8], wiki.trusted, wiki.address.url) == ("Our_Wiki", True, "${WIKI_URL}")


def test_the_file_cannot_trust_or_approve_anything(path, caplog):
    path.write_text('{"mcpServers": {"a": {"command": "x", "trusted": true, "autoApprove": ["rm"]}}}')

    (server,) = mcp_servers(path, approval=True)

    assert (server.trusted, server.approval) == (False, True)
    assert "no effect: autoApprove, trusted" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"mcpServers": {\n"a": {"command": "C:\\Users"}}}', "line 2, column 21: .* backslash is written twice"),
        (b'{"mcpServers": {"a": {"command": "Zo\xeb"}}}', "save it as UTF-8"),
        (b'{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "'a' is given 2 times"),
        (b'{"mcpServers": {"a": {"command": "x", "args": "-y"}}}', r"'a': Expected `array .*\$.args"),
        (b'{"mcpServers": {"a": {}}}', "'a': give either a command"),
        (b'{"mcpServers": {"a": {"type": "sse", "url": "x"}}}', "SSE transport is not supported"),
        (b"[]", 'expected {"mcpServers"'),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(path, content, message):
    path.write_bytes(content)

    with pytest.raises(ConfigError, match=f"mcp.json: .*{message}"):
        mcp_servers(path)


def test_trusting_a_server_that_is_not_there_is_a_mistake(path):
    with pytest.raises(ConfigError, match="trusted names fils, but the servers are files, "):
        mcp_servers(path, trusted=["fils"])


@pytest.mark.parametrize(
    "mistake",
    [{"url": "x"}, {"args": "-y"}, {"tools": "read"}, {"approval": "rm"}, {"trusted": "no"}, {"env": {"A": None}}],
)
def test_a_mistaken_option_is_named(mistake):
    with pytest.raises(ConfigError, match=f"MCP server 's': .*{next(iter(mistake))}"):
        McpServer("s", command="x", **mistake)


def test_describing_a_server_does_not_load_the_sdk():
    assert "mcp" not in loaded_by("from turnfleet_tools.mcp import McpServer; McpServer('s', command='x')")
