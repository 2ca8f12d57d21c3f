"""An MCP server for tests, on the official SDK, with instructions, resources and many tools.

Usage: mcp_library_server.py COUNT [INSTRUCTIONS]. It serves COUNT tools on stdio.
"""

import itertools
import sys
from typing import Annotated

from mcp.server import MCPServer
from mcp.types import CallToolResult, ResourceLink, TextContent
from pydantic import BaseModel, Field

VERBS = ["archive", "create", "delete", "export", "get", "import", "list", "merge", "rename", "update"]
NOUNS = ["author", "book", "branch", "catalogue", "fine", "invoice", "loan", "member", "review", "shelf"]

server = MCPServer("library", instructions=" ".join(sys.argv[2:]) or None, log_level="ERROR")


class Address(BaseModel):
    street: str
    number: int


@server.resource("library://hours", mime_type="text/plain")
def hours() -> str:
    """When the library is open."""
    return "Nine to five."


@server.resource("library://books/{isbn}")
def book(isbn: str) -> str:
    return f"Book {isbn} is about wrens."


@server.tool(name="sendOverdueNotice")
def send_overdue_notice(address: Address) -> CallToolResult:
    """Posts a letter to a borrower who is late. 催还图书。"""
    link = ResourceLink(uri="library://books/7", name="The late book")
    return CallToolResult(
        content=[TextContent(text="Sent."), link], structured_content={"to": address.street, "fee": 3}
    )


def add_tool(verb: str, noun: str) -> None:
    def tool(
        id: Annotated[int, Field(description=f"The number of the {noun}, as the front desk prints it on receipts.")],
        reason: Annotated[str, Field(description="Why this is done. It is kept in the audit log for a year.")] = "",
        dry_run: Annotated[bool, Field(description="Only say what would happen, and change nothing.")] = False,
    ) -> str:
        return f"did {verb} {noun} {id}"

    description = (
        f"{verb.title()} one {noun}. It takes effect at once, in every building, and staff can see who did it."
    )
    server.add_tool(tool, name=f"{verb}_{noun}", description=description)


def main() -> None:
    for verb, noun in itertools.islice(itertools.product(VERBS, NOUNS), int(sys.argv[1]) - 1):
        add_tool(verb, noun)
    server.run("stdio")


if __name__ == "__main__":
    main()
