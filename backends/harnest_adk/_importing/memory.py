"""The memory of a session whose user is not known, for a run that has been given no service."""

from typing import Any

from google.adk.memory import BaseMemoryService
from google.adk.memory.base_memory_service import SearchMemoryResponse
from google.adk.sessions import Session


class SessionMemory(BaseMemoryService):
    """Files it under a user of its own, since all such sessions have one `user_id`."""

    def __init__(self, service: BaseMemoryService, session_id: str) -> None:
        self._service = service
        self._owner: dict[str, Any] = {"user_id": f"session:{session_id}"}

    async def add_session_to_memory(self, session: Session) -> None:
        await self._service.add_session_to_memory(session.model_copy(update=self._owner))

    async def add_events_to_memory(self, **given: Any) -> None:
        await self._service.add_events_to_memory(**(given | self._owner))

    async def search_memory(self, **given: Any) -> SearchMemoryResponse:
        return await self._service.search_memory(**(given | self._owner))
