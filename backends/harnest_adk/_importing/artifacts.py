"""A session's artifacts, kept in its transcript, for a run that has been given no service."""

import warnings
from collections.abc import Callable
from typing import Any, Self

from google.adk.artifacts import InMemoryArtifactService
from google.adk.sessions import Session, State
from google.genai import types
from pydantic import PrivateAttr

from harnest import GraphWarning
from harnest_adk._importing.events import Noted


def _once_read(name: str) -> Any:
    async def method(self: "SessionArtifacts", **given: Any) -> Any:
        await self._read()
        return await getattr(InMemoryArtifactService, name)(self, **given)

    return method


class SessionArtifacts(InMemoryArtifactService):
    """At its first use, it repeats the saves and the deletions that the session has had."""

    _owner: dict[str, str] = PrivateAttr()
    _earlier: Callable[[], list[dict[str, Any]]] = PrivateAttr()
    _note: Callable[[Noted], None] = PrivateAttr()

    @classmethod
    def of(
        cls,
        session: Session,
        earlier: Callable[[], list[dict[str, Any]]],
        note: Callable[[Noted], None],
    ) -> Self:
        service = cls()
        service._earlier, service._note = earlier, note
        service._owner = {
            "app_name": session.app_name,
            "user_id": session.user_id,
            "session_id": session.id,
        }
        return service

    async def _read(self) -> None:
        earlier, self._earlier = self._earlier(), list
        for change in earlier:
            given: dict[str, Any] = self._owner | change
            if "artifact" in change:
                given["artifact"] = types.Part.model_validate_json(change["artifact"])
                await super().save_artifact(**given)
            else:
                await super().delete_artifact(**given)

    async def save_artifact(self, **given: Any) -> int:
        await self._read()
        if given["filename"].startswith(State.USER_PREFIX):
            warnings.warn(
                f"The program saves the artifact {given['filename']!r}, which no other session "
                "will see. To share it, give deps={'artifact_service': ...}.",
                GraphWarning,
                stacklevel=1,
            )
        version = await super().save_artifact(**given)
        part = types.Part.model_validate(given["artifact"]).model_dump_json(exclude_none=True)
        about = {"filename": given["filename"], "custom_metadata": given.get("custom_metadata")}
        self._note({"artifact": about | {"artifact": part}})
        return version

    async def delete_artifact(self, **given: Any) -> None:
        await self._read()
        await super().delete_artifact(**given)
        self._note({"artifact": {"filename": given["filename"]}})

    load_artifact = _once_read("load_artifact")
    list_artifact_keys = _once_read("list_artifact_keys")
    list_versions = _once_read("list_versions")
    list_artifact_versions = _once_read("list_artifact_versions")
    get_artifact_version = _once_read("get_artifact_version")
