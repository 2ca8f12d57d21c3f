"""An MCP server for tests that wants a sign-in, on the official SDK. It prints its loopback port.

The SDK checks the client, the redirect URI, PKCE, the scope and the resource. The user agrees at
once. A renewal revokes the earlier tokens, and a refresh token that is used twice revokes all.
"""

import argparse
import secrets
import socket
import time

import anyio
import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyHttpUrl, AnyUrl
from starlette.requests import Request
from starlette.responses import JSONResponse, Response


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self) -> None:
        self.clients: dict[str, OAuthClientInformationFull] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}
        self.issued: list[str] = []
        self.renewals = 0
        self.is_broken = False
        # So many requests with a dead token are refused at the same moment.
        self.awaited = 0
        self.gathered = anyio.Event()

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            code=code,
            scopes=params.scopes or [],
            expires_at=time.time() + 600,
            client_id=client.client_id,
            **params.model_dump(exclude={"state", "scopes"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return self.issue(authorization_code)

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        if self.is_broken:
            raise RuntimeError("the database is away")
        if refresh_token not in self.refresh:
            self.access, self.refresh = {}, {}
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        self.renewals += 1
        return self.issue(refresh_token)

    async def load_access_token(self, token: str) -> AccessToken | None:
        if token not in self.access and self.awaited > 0:
            self.awaited -= 1
            if self.awaited == 0:
                self.gathered.set()
            await self.gathered.wait()
        return self.access.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self.access, self.refresh = {}, {}

    def issue(self, grant: AuthorizationCode | RefreshToken) -> OAuthToken:
        access, refresh = secrets.token_hex(12), secrets.token_hex(12)
        self.issued += [access, refresh]
        rights = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access = {access: AccessToken(token=access, **rights)}
        self.refresh = {refresh: RefreshToken(token=refresh, **rights)}
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(grant.scopes))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--only-client-at", help="refuse to register clients, and know one with this redirect URI")
    args = parser.parse_args()
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    provider = Provider()
    if args.only_client_at:
        provider.clients["by-hand"] = OAuthClientInformationFull(
            client_id="by-hand",
            client_secret="dummy-client-secret",
            token_endpoint_auth_method="client_secret_basic",
            redirect_uris=[AnyUrl(args.only_client_at)],
            scope="birds other",
        )
    auth = AuthSettings(
        issuer_url=AnyHttpUrl(origin),
        resource_server_url=AnyHttpUrl(origin + "/mcp"),
        validate_token_resource=True,
        required_scopes=["birds"],
        client_registration_options=ClientRegistrationOptions(enabled=not args.only_client_at),
    )
    server = MCPServer("birds", auth_server_provider=provider, auth=auth, log_level="CRITICAL")

    @server.tool()
    def whoami(ctx: Context) -> str:
        return "You sent " + (ctx.headers or {})["authorization"]

    async def control(request: Request) -> Response:
        asked = request.query_params
        if "expire" in asked:
            provider.access, provider.awaited = {}, int(asked["expire"])
        if "revoke" in asked:
            provider.access, provider.refresh = {}, {}
        if "broken" in asked:
            provider.is_broken = asked["broken"] == "true"
        return JSONResponse({"renewals": provider.renewals, "issued": provider.issued})

    server.custom_route("/control", methods=["GET"])(control)
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])


if __name__ == "__main__":
    main()
