"""Reading a value whose class has changed since it was stored (V5).

A field that is defined as it was keeps its value, and its validators do not run again. If a field
or a check has changed, the class validates the stored data. A field that was lost while another
took its default may be one field under two names, so that is refused.
"""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from harnest._support.wording import listed, text_of
from harnest._values import validation
from harnest._values.layouts import (
    digest_of,
    digests_in,
    is_model,
    is_named_tuple,
    is_pydantic,
    layout_of,
)
from harnest._values.names import renamed_fields
from harnest._values.records import EXTRA, PRIVATE, UNSET, Parts, put_together, take_apart

_ALLOW = "resume with allow_changed=True"


class Migration:
    """The reading of one value as an instance of `cls`. Its methods raise `ValueError`.

    Args:
        cls: The class as it is today.
        signature: That of the class which wrote the value. Format 1 has none.
        decode: Returns the value of a tree.
        encode: Returns the tree of a value.
        allow_changed: Whether to accept a change that may lose or alter data.
    """

    def __init__(
        self,
        cls: Any,
        signature: str | None,
        decode: Callable[[Any], Any],
        encode: Callable[[Any], Any],
        allow_changed: bool,
    ) -> None:
        self._cls = cls
        self._layout = layout_of(cls)
        self._digests = digests_in(signature or "")
        self._decode, self._encode = decode, encode
        self._allow_changed = allow_changed

    def read(self, trees: Parts) -> Any:
        """The instance, from the trees of the parts that were stored."""
        cls, layout, names = self._cls, self._layout, renamed_fields(self._cls)
        extra, private = (_renamed(trees.get(key) or {}, names) for key in (EXTRA, PRIVATE))
        stored = extra | _renamed({n: trees[n] for n in trees if not n.startswith("$")}, names)
        values = self._values(stored)
        gained = [name for name in layout.fields if name not in stored]
        lost = [name for name in stored if name not in layout.fields]
        changed = [n for n in layout.fields if n in values and self._has_changed(n, values[n])]

        has_new_checks = self._digests and layout.checks not in self._digests
        has_defaults = all(validation.has_plain_default(cls, name) for name in gained)
        may_move_data = gained and lost and is_pydantic(cls)
        if changed or has_new_checks or may_move_data or not has_defaults:
            parts = self._validated(stored, changed, gained)
        else:
            parts = self._completed(values, gained, layout.private - private.keys())
        self._check_fields([name for name in lost if name not in extra], gained, parts)

        if is_model(cls):
            self._check_private([*private, *lost], gained)
            was_unset = {names.get(name, name) for name in trees.get(UNSET, ())}
            parts[UNSET] = was_unset | {name for name in parts.get(UNSET, ()) if name in gained}
            private = {name: private[name] for name in private if name in layout.private}
        elif is_named_tuple(cls) or not cls.__dictoffset__:
            private = {}
        elif not self._digests:  # Format 1 keeps a dataclass's other attributes among its fields.
            private = {name: stored[name] for name in lost if name in values}
        if private:
            parts[PRIVATE] = parts.get(PRIVATE, {}) | self._decode(private)
        return put_together(cls, parts)

    def read_json(self, text: str) -> Any:
        """The instance, from its own JSON. The models inside it have no signatures."""
        stored = json.loads(text)
        if isinstance(stored, dict) and (names := renamed_fields(self._cls)):
            text = json.dumps(stored := _renamed(stored, names))
        try:
            model = self._cls.model_validate_json(text, **validation.validation_options(self._cls))
        except Exception as error:  # A user's validator may raise anything.
            raise self._refusal(error, ()) from None
        options = {"mode": "json", "by_alias": True, "round_trip": True}
        whole, given = (model.model_dump(**options, exclude_unset=only) for only in (False, True))
        self._check_json(stored, whole, given)
        return model

    def _values(self, trees: Parts) -> Parts:
        values = {}
        for name, tree in trees.items():
            try:
                values[name] = self._decode(tree)
            except Exception:
                if name in self._layout.fields:  # Else it may have taken its class with it.
                    raise
        return values

    def _has_changed(self, name: str, value: Any) -> bool:
        cls, field = self._cls, self._layout.fields[name]
        if self._digests:
            return field.digest not in self._digests
        # In format 1 only the value can tell, and only where pydantic alone has made it.
        if field.has_validator or not is_pydantic(cls) or validation.is_default(cls, name, value):
            return False
        return not validation.has_declared_type(cls, name, value)

    def _completed(self, values: Parts, gained: list[str], new_private: Collection[str]) -> Parts:
        """The stored fields as they are, with defaults for what is new."""
        cls, fields = self._cls, self._layout.fields
        parts = {name: values[name] for name in fields if name in values}
        if not is_model(cls):
            return parts | {name: validation.default_factories(cls)[name]() for name in gained}
        if gained or new_private:  # On a copy, as `model_post_init` may change a field.
            parts = take_apart(cls.model_construct(**self._decode(self._encode(parts)))) | parts
        if cls.model_config.get("extra") == "allow":
            parts[EXTRA] = {name: values[name] for name in values if name not in fields}
        return parts

    def _validated(self, stored: Parts, changed: list[str], gained: list[str]) -> Parts:
        """The stored fields as the class validates them."""
        try:
            parts = validation.validate(self._cls, self._values(stored), changed)
        except Exception as error:  # A user's validator may raise anything.
            raise self._refusal(error, changed + gained) from None
        # The value was validated when it was made. A validator that would change its own result,
        # by hashing or by scaling it, must not run on it again.
        for name in self._unstable(parts, changed):
            if name in stored and name not in changed:
                parts[name] = self._decode(stored[name])
            elif not self._allow_changed and (name in stored or name not in parts.get(UNSET, ())):
                raise ValueError(
                    f"the field {self._cls.__qualname__}.{name} has changed, and validating it "
                    f"twice gives another value than once. To validate it once more, {_ALLOW}"
                )
        return parts

    def _unstable(self, parts: Parts, changed: list[str]) -> list[str]:
        once = {name: self._tree(parts[name]) for name in self._layout.fields if name in parts}
        with suppress(Exception):
            twice = validation.validate(self._cls, self._values(once), changed)
            return [name for name in once if self._tree(twice[name]) != once[name]]
        return []

    def _tree(self, value: Any) -> Any:
        try:
            return self._encode(value)
        except TypeError:  # Such as a URL, which only its model can write.
            return text_of(value)

    def _refusal(self, error: Exception, fields: Collection[str]) -> ValueError:
        name = self._cls.__qualname__
        reasons = [
            f"{'.'.join(map(str, [name, *place]))}: {reason}"
            for place, reason in validation.reasons_of(error)[:5]
        ]
        where = f" in {listed(fields)}" if fields else ""
        return ValueError(f"{name} has changed{where}, and refuses it. {'; '.join(reasons)}")

    def _check_fields(self, lost: list[str], gained: list[str], parts: Parts) -> None:
        cls = self._cls
        for name in gained.copy():
            if aliases := {*validation.aliases_of(cls, name)} & {*lost}:
                lost = [each for each in lost if each not in aliases]
                gained = [each for each in gained if each != name]
        if not is_model(cls):
            defaulted = [name for name in gained if name in validation.default_factories(cls)]
            lost = [name for name in lost if self._digests or not name.startswith("_")]
        elif validation.reshapes_its_input(cls):
            defaulted = [name for name in gained if name in parts.get(UNSET, ())]
            lost = lost if len(lost) > len(gained) - len(defaulted) else []
        else:
            defaulted = gained
        self._refuse_rename(lost, defaulted)

    def _check_private(self, stored: list[str], gained: list[str]) -> None:
        """Also between a field and a private attribute, if only the underscore differs."""
        private = self._layout.private
        new = [n for n in sorted(private) if n not in stored and digest_of(n) not in self._digests]
        for name in stored:
            if name not in private and name.startswith("_"):
                self._refuse_rename([name], new + [each for each in gained if f"_{each}" == name])
            elif f"_{name}" in new:
                self._refuse_rename([name], [f"_{name}"])

    def _check_json(self, stored: Any, whole: Any, given: Any) -> None:
        if type(stored) is type(whole) is type(given) is dict:
            lost = [name for name in stored if name not in whole]
            if len(lost) > len(given.keys() - stored.keys()):  # Else aliases have taken them.
                self._refuse_rename(lost, [name for name in whole if name not in given])
            for name in stored.keys() & given.keys():
                self._check_json(stored[name], whole[name], given[name])
        elif type(stored) is type(whole) is type(given) is list:
            for items in zip(stored, whole, given, strict=False):
                self._check_json(*items)

    def _refuse_rename(self, lost: list[str], gained: list[str]) -> None:
        if lost and gained and not self._allow_changed:
            raise ValueError(
                f"{self._cls.__qualname__} has lost {listed(lost)} and gained {listed(gained)}. "
                "If that is a rename, give the field an alias, or decorate the class with "
                f"@harnest.renamed_from({gained[0]}={lost[0]!r}). To drop the old value, {_ALLOW}"
            )


def _renamed(parts: Parts, names: dict[str, str]) -> Parts:
    """A former name that is stored beside the present one belongs to a newer field."""
    return {n if names.get(n) in parts else names.get(n, n): part for n, part in parts.items()}
