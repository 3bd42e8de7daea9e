"""The application context: settings, database and a cache of compiled protocols."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import func, select

from tradeoff.design.interning import hash_array
from tradeoff.design.session.plan import CompiledStudy
from tradeoff.design.study.study import Study
from tradeoff.server.settings import Settings
from tradeoff.server.storage.database import Database
from tradeoff.server.storage.tables import protocols

_PROTOCOL_CACHE_SIZE = 64
_SCALE_KEYS = {"cost_type", "utility", "prior", "lapse", "effort"}


def compute_block_scales(study: Study) -> dict[str, object]:
    """Return, by block label, the settings that the block's estimates depend on.

    Versions in which these are equal can be pooled.
    """
    return {
        block.label: (
            study.currency,
            hash_array(block.compiled.offers.table),
            block.model_copy(update=block.resolve_defaults()).model_dump(include=_SCALE_KEYS),
        )
        for block in study.choice_blocks
    }


@dataclass(frozen=True, eq=False)
class StoredProtocol(CompiledStudy):
    id: int
    version: int
    study_id: int

    @cached_property
    def scales(self) -> dict[str, object]:
        return compute_block_scales(self.study)


class AppContext:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.database = settings, database
        self._protocols: OrderedDict[int, StoredProtocol] = OrderedDict()
        self._protocols_lock = Lock()

    def get_protocol(self, protocol_id: int) -> StoredProtocol:
        """Return the compiled protocol from an LRU cache, loading it on a miss."""
        with self._protocols_lock:
            if cached := self._protocols.get(protocol_id):
                self._protocols.move_to_end(protocol_id)
                return cached
        protocol, is_current = self._load_protocol(protocol_id)
        with self._protocols_lock:
            if is_current:
                self._evict_drafts(protocol)
            protocol = self._protocols.setdefault(protocol_id, protocol)
            if len(self._protocols) > _PROTOCOL_CACHE_SIZE:
                self._protocols.popitem(last=False)
        return protocol

    def _load_protocol(self, protocol_id: int) -> tuple[StoredProtocol, bool]:
        """Return the compiled protocol, and whether it is its study's current protocol."""
        query = select(*protocols.c["written_out", "version", "study_id"])
        with self.database.read() as connection:
            row = connection.execute(query.where(protocols.c.id == protocol_id)).one()
            latest_id_query = select(func.max(protocols.c.id)).where(
                protocols.c.study_id == row.study_id
            )
            is_current = connection.scalar(latest_id_query) == protocol_id
        study = Study.from_stored(row.written_out)
        return StoredProtocol(study, protocol_id, row.version, row.study_id), is_current

    def _evict_drafts(self, current: StoredProtocol) -> None:
        """Evict older protocols of `current.version`. They were replaced before a non-pilot
        joined."""
        for cached in list(self._protocols.values()):
            is_same_version = (cached.study_id, cached.version) == (
                current.study_id,
                current.version,
            )
            if is_same_version and cached.id < current.id:
                del self._protocols[cached.id]


async def _get_context(request: Request) -> AppContext:
    context: AppContext = request.app.state.context
    return context


AppContextDependency = Annotated[AppContext, Depends(_get_context)]


def get_public_url(request: Request) -> str:
    """Return the server's public base URL, without a trailing slash."""
    return str(request.app.state.context.settings.public_url or request.base_url).rstrip("/")
