"""Password validation and argon2id hashing."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from tradeoff.models.errors import InputError
from tradeoff.server.errors import ApiError

MIN_PASSWORD_LENGTH = 12
_MAX_PASSWORD_LENGTH = 1000

# `parallelism=1` leaves the other cores to participant requests.
_HASHER = PasswordHasher(parallelism=1)
_HASHING_SLOTS = BoundedSemaphore(1)
_QUEUE_SLOTS = BoundedSemaphore(6)


def hash_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= _MAX_PASSWORD_LENGTH:
        message = f"must have from {MIN_PASSWORD_LENGTH} to {_MAX_PASSWORD_LENGTH:,} characters"
        raise InputError(message, "password")
    with _acquire_hashing_slot():
        return _HASHER.hash(_normalize_password(password))


def verify_password(password_hash: str | None, password: str) -> bool:
    """Return whether `password` matches. It takes equally long if `password_hash` is None."""
    with _acquire_hashing_slot():
        if password_hash is None:
            _HASHER.hash(password)
            return False
        try:
            return _HASHER.verify(password_hash, _normalize_password(password))
        except VerificationError:
            return False


def _normalize_password(password: str) -> str:
    return unicodedata.normalize("NFKC", password)


@contextmanager
def _acquire_hashing_slot() -> Iterator[None]:
    """Limit concurrent and queued hashes, since each takes 64 MB and a pool thread."""
    if not _QUEUE_SLOTS.acquire(blocking=False):
        raise ApiError(429, "busy", "too many people are signing in; try again in a moment")
    try:
        with _HASHING_SLOTS:
            yield
    finally:
        _QUEUE_SLOTS.release()
