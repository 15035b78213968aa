"""A YAML file that remembers its lines, so that every mistake can be reported at one."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml
from openreg_sdk.errors import UsageError, did_you_mean
from yaml import MappingNode, Node, ScalarNode, SequenceNode

MAX_BYTES = 1 << 20
MAX_DEPTH = 16


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path

    def root(self) -> Node | None:
        try:
            if self.path.stat().st_size > MAX_BYTES:
                raise self.error(
                    1, "The file is over 1 MiB, far more than a list of all ops needs."
                )
            content = self.path.read_bytes()
            self._check_depth(content)
            root: Node | None = yaml.compose(content, yaml.SafeLoader)
        except OSError as error:
            raise UsageError(f"{self.path}: Cannot read the file: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            remedy = "Indent with spaces, and start each item with '- '."
            if "\N{NO-BREAK SPACE}".encode() in content:
                remedy = "The file has no-break spaces: replace them with plain ones."
            raise self.error(line, f"This is not valid YAML: {error.problem}. {remedy}") from None
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise self.error(
                line, f"{error.reason.capitalize()}. Save the file as UTF-8."
            ) from None
        return root

    def _check_depth(self, content: bytes) -> None:
        depth = 0
        for event in yaml.parse(content, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self.error(line_of(event), f"Nesting is deeper than {MAX_DEPTH} levels.")

    def error(self, line: int, message: str) -> UsageError:
        return UsageError(f"{self.path}:{line}: {message}")

    def unknown_key(self, line: int, key: str, known: Sequence[str]) -> UsageError:
        hint = did_you_mean(key, known) or f" The keys are: {', '.join(known)}."
        return self.error(line, f"Unknown key '{key}'.{hint}")

    def holds_for(self, node: Node, torch_release: str) -> bool:
        """Evaluate a range of releases, as in "torch>=2.14" or "torch>=2.14,<2.16"."""
        example = "a range of releases, as in torch>=2.14 or torch>=2.14,<2.16"
        text = self.text(node, example).lower().replace(" ", "").removeprefix("torch")
        installed = [int(part) for part in torch_release.split(".")[:2]]
        bounds = [re.fullmatch(r"(>=|<)(\d{1,3})\.(\d{1,3})", bound) for bound in text.split(",")]
        if not all(bounds):
            raise self.error(line_of(node), f"Expected {example}.")
        return all((installed >= [int(b[2]), int(b[3])]) == (b[1] == ">=") for b in bounds if b)

    def text(self, node: Node, expected: str) -> str:
        if not isinstance(node, ScalarNode) or is_empty(node):
            raise self.error(line_of(node), f"Expected {expected} here.")
        return str(node.value).strip()

    def flag(self, node: Node) -> bool:
        text = self.text(node, "true or false").lower()
        if text not in yaml.SafeLoader.bool_values:
            raise self.error(line_of(node), f"Expected true or false, not '{text}'.")
        return yaml.SafeLoader.bool_values[text]

    def pairs(self, node: Node | None) -> Iterator[tuple[str, int, Node]]:
        """Yield a mapping's keys with their lines and values."""
        if not isinstance(node, MappingNode):
            raise self.error(line_of(node) if node else 1, "Expected lines of 'key: value' here.")
        seen: dict[str, int] = {}
        for key_node, value in node.value:
            key, line = self.text(key_node, "a key"), line_of(key_node)
            if key in seen:
                raise self.error(line, f"'{key}' repeats line {seen[key]}. Merge the two.")
            seen[key] = line
            yield key, line, value

    def items(self, node: Node | None) -> list[Node]:
        if node is None or is_empty(node):
            return []
        if not isinstance(node, SequenceNode):
            raise self.error(line_of(node), "Expected a list here. Start each item with '- '.")
        return list(node.value)


def is_empty(node: Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def line_of(item: Node | yaml.Event) -> int:
    return item.start_mark.line + 1 if item.start_mark else 1
