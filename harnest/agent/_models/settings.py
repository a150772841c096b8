"""The check of an agent's `settings`, of which pydantic-ai would ignore a key that it lacks."""

import pkgutil
import sys
from collections.abc import Iterable

from pydantic_ai import models
from pydantic_ai.settings import ModelSettings

from harnest._support.wording import brief, did_you_mean
from harnest.agent._errors import ModelError
from harnest.agent._models.clients import models_in


def check_settings(model: models.Model, keys: Iterable[str]) -> None:
    """Another provider's key may stay, so that one agent can serve with any model."""
    unknown = [key for key in keys if key not in ModelSettings.__annotations__]
    if not unknown or not all(map(_is_pydantic_ais, models_in(model))):
        return  # A user's own class may read any key.
    known, unloaded = provider_keys()
    for key in unknown:
        if key not in known and not str(key).startswith(unloaded):
            raise ModelError(
                f"Model {model.model_name!r} has no setting {brief(key)}."
                f"{did_you_mean(key, known)} For a server's own parameter, use "
                f"settings={{'extra_body': {{...}}}}."
            )


def _is_pydantic_ais(model: object) -> bool:
    module = type(model).__module__
    return module.startswith("pydantic_ai.") and module != "pydantic_ai.models.function"


def provider_keys() -> tuple[set[str], tuple[str, ...]]:
    """The keys of the providers that are loaded, and the prefixes of the others'."""
    known, unloaded = set(ModelSettings.__annotations__), []
    for found in pkgutil.iter_modules(models.__path__):
        if not (module := sys.modules.get(f"{models.__name__}.{found.name}")):
            unloaded.append(f"{found.name}_")
            continue
        for name, member in vars(module).items():
            if name.endswith("ModelSettings"):
                known.update(getattr(member, "__annotations__", ()))
    return known, tuple(unloaded)
