"""The saved form of a model: plain arrays and values under a format number.

A private dataclass is saved as a dict under a tag, never under its class path, so
modules can move. Loading calls its constructor and then its `check`, if it has one.
Renaming a tag, a field or a fitted attribute changes the format: raise `FORMAT`
and migrate the older state in `migration/`.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from .migration import TAG_KEY, UPGRADES, State

FORMAT = 3
_FORMAT_KEY = "_skoob_format"

_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


def stored[Class: type](tag: str) -> Callable[[Class], Class]:
    """Let a dataclass be part of a saved model."""

    def register(cls: Class) -> Class:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return register


def require(condition: Any, what: str) -> None:
    """Refuse a model whose arrays do not fit together."""
    if not condition:
        raise ValueError(
            f"This saved skoob model is damaged: {what}. Restore the file or refit."
        )


def save_state(attributes: State) -> State:
    """Return an estimator's attributes in their saved form."""
    return {**_flatten(attributes), _FORMAT_KEY: FORMAT}


def load_state(state: State) -> State:
    """Return the attributes that `save_state` was given."""
    state = dict(state)
    version = state.pop(_FORMAT_KEY, None)
    require(isinstance(version, int), "it has no format number")
    if version > FORMAT:
        raise ValueError(
            f"This model was saved in format {version}, and this skoob reads up to "
            f"format {FORMAT}. Upgrade skoob to open it."
        )
    for upgrade_part, upgrade_estimator in UPGRADES[version - 1 :]:
        upgrade_estimator(state := _upgrade_parts(upgrade_part, state))
    return _rebuild(state)


def _upgrade_parts(upgrade: Callable[[State], State], value: Any) -> Any:
    value = _map_items(partial(_upgrade_parts, upgrade), value)
    is_part = type(value) is dict and TAG_KEY in value
    return upgrade(value) if is_part else value


def _flatten(value: Any) -> Any:
    if type(value) in _TAGS:
        names = (field.name for field in dataclasses.fields(value))
        parts = {name: _flatten(getattr(value, name)) for name in names}
        return {TAG_KEY: _TAGS[type(value)], **parts}
    return _map_items(_flatten, value)


def _rebuild(value: Any) -> Any:
    value = _map_items(_rebuild, value)
    if type(value) is not dict or TAG_KEY not in value:
        return value
    tag = value.pop(TAG_KEY)
    require(tag in _CLASSES, f"it has an unknown part {tag!r}")
    names = {field.name for field in dataclasses.fields(_CLASSES[tag])}
    require(set(value) == names, f"its part {tag!r} has the wrong fields")
    part = _CLASSES[tag](**value)
    if hasattr(part, "check"):
        try:
            part.check()
        except AttributeError, IndexError, TypeError:
            require(False, f"its part {tag!r} holds the wrong kind of value")
    return part


def _map_items(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is list:
        return [function(item) for item in value]
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return value
