"""Environment variables. Each is declared once, as a Setting, and docs/settings.md lists them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from openreg_sdk.errors import SettingError

T = TypeVar("T")

declared: dict[str, "Setting[Any]"] = {}


@dataclass(frozen=True)
class Setting(Generic[T]):
    name: str
    default: str
    valid_values: str
    #: Takes trimmed, lower-case text. Raises ValueError or KeyError if it is not valid.
    convert: Callable[[str], T]

    def __post_init__(self) -> None:
        declared[self.name] = self

    def text(self) -> str:
        return os.environ.get(self.name, "").strip() or self.default

    def value(self) -> T:
        return self.parse(self.text())

    def parse(self, text: str) -> T:
        try:
            return self.convert(str(text).lower())
        except (ValueError, KeyError):
            message = f"{self.name} cannot be {text!r}: use {self.valid_values}."
            raise SettingError(message) from None


def choice(name: str, default: str, *others: str) -> Setting[str]:
    words = (default, *others)
    valid_values = f"{', '.join(words[:-1])} or {words[-1]}"
    return Setting(name, default, valid_values, {word: word for word in words}.__getitem__)


def switch(name: str) -> Setting[bool]:
    meanings = dict.fromkeys(("0", "false", "no", "off"), False)
    meanings |= dict.fromkeys(("1", "true", "yes", "on"), True)
    return Setting(name, "0", "0 or 1", meanings.__getitem__)


AUTOLOAD = switch("OPENREG_AUTOLOAD")
FALLBACK = choice("OPENREG_FALLBACK", "warn", "allow", "error")
KERNELS = choice("OPENREG_KERNELS", "all", "python")
