"""Where a watched worker's model got its code, files and libraries."""

import importlib.metadata
import importlib.util
import json
import os
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from detcheck.data.images import ImageFile
from detcheck.measure.worker.fingerprint import imported_files, is_harness, is_project_file
from detcheck.measure.worker.service import Service
from detcheck.models.spec import ModelSpec

CODE = re.compile(r"\.(py|pyc|pyd|pyi|dll|dylib|so(\.[\d.]+)?)$")
INSTALLED = re.compile(r"(site|dist)-packages|.*\.(egg|dist)-info|__pycache__|torchinductor_.*")
KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
SYSTEM_FOLDERS = ("/etc", "/usr", "/lib", "/lib64", "/bin", "/run", "/System", "/Library", "C:/Windows")
SETTINGS_VARIABLES = re.compile(r"XDG_\w+|\w*(CACHE|CONFIG)_?DIR|\w*(CERT|CA_BUNDLE)\w*|CUDA_(HOME|PATH)")
# A published model's name fixes its content, and that name is in the code or the suite.
HUB_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE", "TORCH_HOME")
INSTALLERS = ("pip", "setuptools", "wheel")  # loaded at start-up or required in passing, but no part of a model
HUB_CACHES = ("huggingface", "torch")


@dataclass(frozen=True)
class Origins:
    source_file: str | None  # the module that a `python:` source names, if it is the project's
    revision_files: list[str]  # those that the model imported or opened
    called: list[str]  # the top-level functions and classes that ran, as FILE:NAME
    working_tree_files: list[str]
    outside_files: list[str]  # that are neither a library's nor the system's
    written_files: list[str]  # those of the outside files that it wrote before it read them
    installed_packages: dict[str, str]  # the file of each top-level module that came from anywhere else
    installed_copies: list[str]  # imported files that pip copied out of the working tree
    libraries: dict[str, str]  # the version of each that it used, if they were asked for


def trace_origins(service: Service, spec: ModelSpec, device: str, image: ImageFile, with_libraries: bool) -> Origins:
    """Load and call the model in a worker that has been watched from its start, and sort what it used."""
    log, tree, checkout = map(Path, os.environ["DETCHECK_WATCH"].split(os.pathsep))
    service.hold([image])
    service.load(spec, device)
    service.time_calls([0])
    sys.settrace(None)
    logged: dict[str, set[str]] = {kind: set() for kind in "roxmc"}  # read, read while old, executed, modules, calls
    for entry in map(os.fsdecode, log.read_bytes().split(b"\0")[:-1]):
        logged[entry[0]].add(entry[1:])
    imported = {name: Path(file).resolve() for name, file in imported_files().items()}
    read = (_existing(logged["r"]) | set(imported.values())) - {Path(image.path).resolve(), log}
    used = {path for path in read | _existing(logged["x"]) if not any(map(INSTALLED.fullmatch, path.parts))}

    def is_own(path: Path) -> bool:
        return is_project_file(path, tree) or is_project_file(path, checkout)

    tops = {name: path for name, path in imported.items() if "." not in name}
    packages = {path.parent for path in tops.values() if path.stem == "__init__"}  # wherever they are installed
    foreign = (path for path in used & read if not is_own(path) and packages.isdisjoint(path.parents))
    outside = list(filter(_may_be_the_models, foreign))
    ours = {name for name, path in tops.items() if is_own(path) or is_harness(path)}
    ours |= {*sys.stdlib_module_names, "__main__", "__mp_main__"}
    source = imported.get(spec.source.split(":")[1]) if spec.source.startswith("python:") else None
    return Origins(
        source_file=str(source) if source and is_own(source) else None,
        revision_files=sorted(str(path) for path in used if is_project_file(path, checkout) and path.is_file()),
        called=sorted(logged["c"]),
        working_tree_files=sorted(str(path) for path in used if is_project_file(path, tree) and path.is_file()),
        outside_files=sorted(map(str, outside)),
        written_files=[
            str(path)
            for path in set(outside) - _existing(logged["o"])
            if path.stat().st_mtime >= log.parent.stat().st_mtime
        ],
        installed_packages={name: str(path) for name, path in tops.items() if name not in ours},
        installed_copies=sorted(str(path) for path in _copied_from(tree) & read if not is_harness(path)),
        libraries=_libraries((tops.keys() | logged["m"]) - ours) if with_libraries else {},
    )


def canonical(library: str) -> str:
    return re.sub(r"[-_.]+", "-", library).lower()


def _existing(paths: Collection[str]) -> set[Path]:
    """Python may read a module's compiled copy alone."""
    sources = (re.sub(r"__pycache__[/\\]([^.]+)\.[^/\\]*pyc$", r"\1.py", path) for path in paths)
    return {Path(path).resolve() for path in sources if os.path.isfile(path)}  # noqa: PTH113  (never raises)


def _may_be_the_models(path: Path) -> bool:
    """Say whether a file outside the repository could be a model's weights or configuration."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    hubs = [*filter(None, map(os.environ.get, HUB_VARIABLES)), *(str(cache / name) for name in HUB_CACHES)]
    settings = [value for name, value in os.environ.items() if value and SETTINGS_VARIABLES.fullmatch(name)]

    def is_in(*folders: str | Path) -> bool:
        return any(path.is_relative_to(Path(folder).resolve()) for folder in folders)

    if CODE.search(path.name) or is_in(*KERNEL_FOLDERS, *hubs) or not path.is_file():
        return False
    hidden = is_in(Path.home()) and path.relative_to(Path.home().resolve()).parts[0].startswith(".")
    if hidden or is_in(sys.prefix, sys.base_prefix, *SYSTEM_FOLDERS, *settings):
        return path.name.endswith(sys.modules["sitecustomize"].WEIGHTS)
    return path.stat().st_size > 0


def _libraries(modules: Collection[str]) -> dict[str, str]:
    """Return the versions of these modules' distributions, and of all that those require."""
    providers = importlib.metadata.packages_distributions()
    versions = {
        canonical(name): str(vars(sys.modules[name]).get("__version__", "unknown"))
        for name in modules
        if name not in providers and name in sys.modules
    }
    waiting = [canonical(library) for name in modules for library in providers.get(name, ())]
    while waiting:
        if (name := waiting.pop()) in versions:
            continue
        for package in list(importlib.metadata.distributions(name=name))[:1]:
            versions[name] = package.version
            needed = (line for line in package.requires or () if "extra" not in line.partition(";")[2])
            waiting += [canonical(re.split(r"[^\w.-]", line)[0]) for line in needed]
    return {name: version for name, version in versions.items() if name not in INSTALLERS}


def _copied_from(tree: Path) -> set[Path]:
    files = set()
    for package in importlib.metadata.distributions():
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        if f"{origin.get('url')}/".startswith(f"{tree.as_uri()}/") and not origin.get("dir_info", {}).get("editable"):
            files |= {Path(str(file.locate())).resolve() for file in package.files or () if file.suffix == ".py"}
    return files
