"""Compiles shared libraries with ninja."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import ninja
from ninja.ninja_syntax import Writer, escape

from openreg_sdk.errors import UsageError

_COMMON_FLAGS = ("-O2", "-DNDEBUG", "-Wall", "-fPIC", "-fno-plt", "-fvisibility=hidden")


@dataclass(frozen=True)
class Library:
    file_name: str
    sources: Sequence[Path]
    compile_flags: Sequence[str] = ()
    link_flags: Sequence[str] = ()
    #: Other libraries to link to. A relative path names one of the same build.
    links_to: Sequence[Path] = ()
    #: Compiled once for all of its C++ sources. Parsing torch's headers is most of a build.
    common_headers: Sequence[str] = ()


def find_compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if not shutil.which(command[0]):
        raise UsageError(
            f"There is no C++ compiler named '{command[0]}': install GCC 12 or newer "
            "(`apt install g++`), or set CXX to one."
        )
    return command


def build_libraries(libraries: Sequence[Library], compiler: list[str], folder: Path) -> None:
    """Leave each library in `folder`, recompiling only what has changed."""
    with (folder / "build.ninja").open("w") as file:
        writer = Writer(file, width=10_000)  # type: ignore[arg-type]  # ninja's stub is wrong
        for rule, language, variable in (
            ("c", "-x c", "CFLAGS"),
            ("cxx", "-std=c++20", "CXXFLAGS"),
            ("header", "-std=c++20 -x c++-header", "CXXFLAGS"),
        ):
            command = (
                f"{_join([*compiler, *_COMMON_FLAGS])} {language} $flags {_from_env(variable)}"
            )
            writer.rule(
                rule,
                f"{command} -MMD -MF $out.d -c $in -o $out",
                description="Compiling $in",
                depfile="$out.d",
                deps="gcc",
            )
        link = f"{_join(compiler)} -shared $in $flags {_from_env('LDFLAGS')} -o $out"
        writer.rule("link", link, description="Linking $out")
        for library in libraries:
            _write_library(writer, library, folder)

    jobs = os.environ.get("MAX_JOBS") or str(len(os.sched_getaffinity(0)))
    if subprocess.run([Path(ninja.BIN_DIR) / "ninja", "-j", jobs], cwd=folder).returncode:
        raise UsageError("Compiling failed. The compiler's messages are above.")


def write_if_changed(path: Path, content: str) -> None:
    """An untouched file is not compiled again."""
    if not path.exists() or path.read_text() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def _write_library(writer: Writer, library: Library, folder: Path) -> None:
    plain = {"flags": _join(library.compile_flags)}
    cxx_flags, precompiled = plain, []
    if library.common_headers:
        header = f"{library.file_name}.h"
        write_if_changed(
            folder / header, "".join(f"#include <{h}>\n" for h in library.common_headers)
        )
        precompiled = [f"{header}.gch"]
        writer.build(precompiled, "header", [header], variables=plain)
        cxx_flags = {"flags": _join([*library.compile_flags, "-include", header])}

    objects = []
    for source in library.sources:
        relative = os.path.relpath(source).replace("..", "__")
        objects.append(f"objects/{library.file_name}/{relative}.o")
        inputs = [escape(str(source.resolve()))]
        if source.suffix == ".c":
            writer.build(objects[-1:], "c", inputs, variables=plain)
        else:
            writer.build(objects[-1:], "cxx", inputs, precompiled, variables=cxx_flags)
    # With a soname, a library that is already loaded satisfies whatever links to it.
    flags = {"flags": _join([f"-Wl,-soname,{library.file_name}", *library.link_flags])}
    writer.build(
        [library.file_name],
        "link",
        [*objects, *(escape(str(path)) for path in library.links_to)],
        variables=flags,
    )


def _from_env(variable: str) -> str:
    return _join(shlex.split(os.environ.get(variable, "")))


def _join(words: Sequence[str]) -> str:
    return str(escape(shlex.join(words)))
