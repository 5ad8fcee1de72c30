"""The library versions that a project's files ask for, and which of them a change moves."""

import json
import posixpath
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from detcheck.errors import DetcheckError
from detcheck.files import read_bytes
from detcheck.measure.git import Commit
from detcheck.measure.worker.origins import canonical

TABLES = re.compile(r"pyproject\.toml|pylock(\..+)?\.toml|pixi\.toml|(uv|poetry|pdm)\.lock|Pipfile(\.lock)?")
TEXTS = re.compile(
    r"(^|/)([^/]*(requirements|constraints).*\.(txt|in|lock)|setup\.(py|cfg)|(env|[^/]*(environment|conda)[^/]*)"
    r"\.ya?ml|[^/]*(Docker|Container)file[^/]*|\.gitlab-ci\.yml|\.github/workflows/[^/]+\.ya?ml)$"
)
OTHER_PURPOSES = {"doc", "docs", "example", "examples", "demo", "demos", "notebooks"}  # folders with their own pins
NAME = r"[A-Za-z0-9][\w.-]*"
REQUIREMENT = re.compile(
    rf"(?<![\w./-])({NAME})(?:\[[^\]\n]*\])? *\(?((?:(?:===?|[<>!~]=|[<>]) *\d[\w.*+!-]* *,? *)+|@ *[\w+]+:[^\s\"']+)"
)
CONDA_REQUIREMENT = re.compile(rf"^ *- *(?:[\w-]+::)?({NAME}) *=(\d[\w.]*?)(?:\.?\*)?(?:=\S+)? *\r?$", re.MULTILINE)
ADDRESS = re.compile(rf"(?<!\S)(?<!@ )(\S+#egg=({NAME})|(?:\S*/)?([A-Za-z0-9][\w.]*)-\d[^\s/]*\.whl)(?!\S)")
INCLUDE = re.compile(r"(?<!\S)(?:-[rc]|--requirement|--constraint)[ =]*([\w./-]+\.(?:txt|in))\b")
VARIABLE = re.compile(rf"({NAME}(?:\[[^\]\n]*\])? *[=<>~]=) *\$\{{*\s*(?:\w+\.)*([\w-]+)")  # torch==${{ matrix.torch }}
MARKED = re.compile(r"^[^;\n]*; *([^;\n]*?) *(?:\\|--hash.*)?\r?$", re.MULTILINE)
INDEX_OPTION = re.compile(r"^(?:-[if]\b|--(?:index-url|extra-index-url|find-links|no-index)).*", re.MULTILINE)


@dataclass(frozen=True)
class Pin:
    """What one side's files ask of a library, where they differ from the other side's."""

    name: str
    choices: tuple[str, ...]  # each as pip writes it after the name; several files or platforms give several

    def __str__(self) -> str:
        return " or ".join(self.name + choice for choice in self.choices)

    @property
    def is_address(self) -> bool:
        return any(choice.startswith(" @") for choice in self.choices)

    def allows(self, version: str, if_unknown: bool) -> bool:
        """Say whether an installed version is one of these. That is unknown of an address, or of an odd version."""
        try:
            allowed = [SpecifierSet(choice).contains(Version(version), prereleases=True) for choice in self.choices]
        except (InvalidSpecifier, InvalidVersion):
            return if_unknown
        return any(allowed) or not allowed


@dataclass(frozen=True)
class Bump:
    name: str
    before: Pin
    now: Pin


def bumps(commit: Commit) -> list[Bump]:
    """Return the libraries of which the working tree asks another version than the commit does."""
    old = _declarations(commit.files, commit.read)
    new = _declarations(
        set(commit.working_files()), lambda path: read_bytes(file) if (file := commit.tree / path).is_file() else b""
    )
    changed = {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
    before, now = (_asked({path: side[path] for path in changed & side.keys()}) for side in (old, new))
    return [
        Bump(name, _pin(name, before[name] - now[name]), _pin(name, now[name] - before[name]))
        for name in sorted(before.keys() | now.keys())
        if before[name] != now[name]
    ]


def index_options(commit: Commit) -> list[str]:
    """Return the lines of the commit's requirements files that tell pip where to look."""
    texts = (_text(commit.read(path)) for path in sorted(commit.files) if _declares(path) and path.endswith(".txt"))
    return list(dict.fromkeys(line.strip() for text in texts for line in INDEX_OPTION.findall(text)))


def _declarations(paths: Collection[str], read: Callable[[str], bytes]) -> dict[str, bytes]:
    """Read the files that ask for libraries, and those that they include."""
    files, waiting = dict[str, bytes](), list(filter(_declares, paths))
    while waiting:
        if (path := waiting.pop()) in paths and path not in files:
            files[path] = read(path)
            for name in INCLUDE.findall(_text(files[path])):
                waiting += [
                    posixpath.normpath(posixpath.join(folder, name)) for folder in (posixpath.dirname(path), "")
                ]
    return {path: content for path, content in files.items() if content}


def _declares(path: str) -> bool:
    *folders, name = PurePosixPath(path).parts
    return OTHER_PURPOSES.isdisjoint(folders) and bool(TABLES.fullmatch(name) or TEXTS.search(path))


def _pin(name: str, choices: set[str]) -> Pin:
    exact = {choice for choice in choices if choice.startswith(("==", " @"))}
    return Pin(name, tuple(sorted(exact or choices)))


def _asked(files: Mapping[str, bytes]) -> dict[str, set[str]]:
    asked: dict[str, set[str]] = defaultdict(set)
    for path, content in files.items():
        name, text = PurePosixPath(path).name, _text(content)
        try:
            parse = json.loads if name == "Pipfile.lock" else tomllib.loads
            found = list(_in_table("", parse(text)) if TABLES.fullmatch(name) else _in_text(text))
        except (ValueError, RecursionError) as error:
            raise DetcheckError(f"Cannot read the library versions in {path}: {error}.") from None
        for library, choice in found:
            address = choice.removeprefix("@").strip()
            asked[canonical(library)].add(f" @ {address}" if choice[0] == "@" else choice.replace(" ", "").strip(","))
    return asked


def _text(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")


def _in_text(text: str) -> Iterator[tuple[str, str]]:
    text = re.sub(r"(^|\s)#.*", "", text)
    text = MARKED.sub(lambda line: line[0] if _applies(line[1]) else "", text)
    for start, variable in VARIABLE.findall(text):
        for values in re.findall(
            rf"(?<![\w.{{$-]){re.escape(variable)} *[=:](?!=)((?:.*)(?:\n *- *[\"']?\d.*)*)", text
        ):
            text += "".join(f"\n{start}{version}" for version in re.findall(r"\d[\w.+]*", values))
    yield from REQUIREMENT.findall(text)
    yield from ((name, f"=={version}.*") for name, version in CONDA_REQUIREMENT.findall(text))
    yield from ((egg or wheel, f"@{address}") for address, egg, wheel in ADDRESS.findall(text))


def _applies(marker: Any) -> bool:
    """Say whether an environment marker holds here. Whatever is no marker rules nothing out."""
    try:
        return "extra" in marker or Marker(marker).evaluate()
    except (ValueError, KeyError, TypeError):
        return True


def _in_table(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for item in value:
            if isinstance(item, str):
                yield from _in_text(item)
            elif key in ("package", "packages") and isinstance(item, dict):  # a lock file's
                yield from _in_entry(item.get("name", ""), item)
    elif isinstance(value, dict) and key != "build-system":
        by_name = key.endswith(("dependencies", "packages")) or key in ("default", "develop")
        for inner, item in value.items():
            yield from _in_entry(inner, item) if by_name and not isinstance(item, list) else _in_table(inner, item)


def _in_entry(name: str, entry: Any) -> Iterator[tuple[str, str]]:
    """Read one library of a lock file, or of Poetry's, Pipenv's or pixi's tables."""
    fields = entry if isinstance(entry, dict) else {"version": entry}
    fields = fields | next((fields[key] for key in ("source", "vcs") if isinstance(fields.get(key), dict)), {})
    if not any(map(_applies, fields.get("resolution-markers") or [fields.get("markers", fields.get("marker"))])):
        return
    commits = (fields.get(key) for key in ("resolved_reference", "commit-id", "revision", "rev", "ref", "tag"))
    version = str(fields.get("version", "*"))
    if address := fields.get("git") or (fields.get("type") == "git" and fields.get("url")):
        address, _, locked = str(address).partition("#")  # as uv writes it
        commit = locked or next(filter(None, commits), None)
        yield name, f"@git+{address.partition('?')[0]}" + (f"@{commit}" if commit else "")
    elif version not in ("*", "") and fields.keys().isdisjoint(("editable", "virtual", "directory", "path")):
        yield name, f"=={version}" if version[0].isdigit() else re.sub(r"^(\^|~(?!=))", ">=", version)
