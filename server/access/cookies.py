"""The login cookie, and same-origin checks."""

import re
from urllib.parse import urlsplit

from fastapi import Request, Response

from tradeoff.server.access.logins import LOGIN_LIFETIME_SECONDS
from tradeoff.server.context import get_public_url
from tradeoff.server.errors import ApiError

# Most browsers accept a Secure cookie from a loopback address over plain HTTP.
_LOOPBACK_ORIGIN = re.compile(r"http://(localhost|127\.0\.0\.1|\[::1])(:\d+)?")


def get_login_secret(request: Request) -> str:
    return get_new_login(request) or request.cookies.get(_get_cookie_name(request), "")


def get_new_login(request: Request) -> str:
    """Return the secret of a login that this request created, or an empty string."""
    return getattr(request.state, "new_login", "")


def set_new_login_cookie(request: Request, response: Response) -> None:
    if secret := get_new_login(request):
        set_login_cookie(request, response, secret)


def set_login_cookie(request: Request, response: Response, secret: str) -> None:
    """Set the cookie to `secret`, or delete it if `secret` is empty."""
    max_age = LOGIN_LIFETIME_SECONDS if secret else 0
    response.set_cookie(
        _get_cookie_name(request),
        secret,
        max_age,
        secure=_is_secure(request),
        httponly=True,
        samesite="lax",
    )


async def check_same_origin(request: Request) -> None:
    """Reject a cross-site request, by `Sec-Fetch-Site` or, over plain HTTP, by `Origin`."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    allowed_hosts = (request.url.netloc, urlsplit(get_public_url(request)).netloc)
    if site:
        is_cross_site = site not in ("same-origin", "none")
    else:
        is_cross_site = origin is not None and origin.partition("://")[2] not in allowed_hosts
    if is_cross_site:
        raise ApiError(403, "cross_site", "this request came from another site")


def check_https_origin(request: Request) -> None:
    """Reject an HTTP origin, on which the browser would drop the Secure cookie.

    `Origin` has the browser's scheme even behind a proxy.
    """
    origin = request.headers.get("origin", "")
    if (
        _is_secure(request)
        and origin.startswith("http:")
        and not _LOOPBACK_ORIGIN.fullmatch(origin)
    ):
        message = (
            f"signing in needs HTTPS, and {origin} is HTTP; go to {get_public_url(request)}/admin"
        )
        raise ApiError(403, "https_required", message)


def is_plain_http(request: Request) -> bool:
    """Return whether the public URL is HTTPS while the headers indicate an HTTP request."""
    public, headers = urlsplit(get_public_url(request)), request.headers
    if public.scheme != "https":
        return False
    if origin := headers.get("origin"):
        return origin.startswith("http:")
    schemes = (request.url.scheme, headers.get("x-forwarded-proto"))
    return "https" not in schemes and request.url.netloc != public.netloc


def _is_secure(request: Request) -> bool:
    return request.url.scheme == "https" or get_public_url(request).startswith("https:")


def _get_cookie_name(request: Request) -> str:
    """The `__Host-` prefix prevents sibling subdomains from setting the cookie."""
    return "__Host-tradeoff" if _is_secure(request) else "tradeoff"
