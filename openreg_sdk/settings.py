"""Environment variables. Each is declared once, as a Setting, and docs/settings.md lists them."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from openreg_sdk.errors import SettingError

if TYPE_CHECKING:
    import torch

T = TypeVar("T")

_UNITS = {"": 1, "b": 1}
for _power, _prefix in enumerate("kmg", start=1):
    _UNITS |= {_prefix: 1024**_power, f"{_prefix}ib": 1024**_power, f"{_prefix}b": 1000**_power}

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


def parse_size(text: str) -> int:
    """Return the bytes in a size such as "512MiB"."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)\s*([a-z]*)", text.strip().lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f"{text!r} is not a size: write it as in 512MiB.")
    return int(float(match[1]) * _UNITS[match[2]])


def _parse_dtypes(text: str) -> frozenset["torch.dtype"]:
    import torch

    known = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}
    names = [name.removeprefix("torch.") for name in text.replace(",", " ").split()]
    return frozenset(known[name] for name in names if name != "none")


AUTOLOAD = switch("OPENREG_AUTOLOAD")
#: A package's name, so it is read with text(), which keeps its letter case.
BACKEND = Setting("OPENREG_BACKEND", "openreg", "the name of a package", str)
DISABLE_DTYPES = Setting(
    "OPENREG_DISABLE_DTYPES", "none", "names of dtypes, as in float64,complex128", _parse_dtypes
)
FALLBACK = choice("OPENREG_FALLBACK", "warn", "allow", "error")
FALLBACK_SUMMARY = switch("OPENREG_FALLBACK_SUMMARY")
KERNELS = choice("OPENREG_KERNELS", "all", "python")
SANITIZE = switch("OPENREG_SANITIZE")
