"""One side of a comparison: a model, the code and environment that hold it, and a device."""

import hashlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from detcheck.errors import DetcheckError
from detcheck.files import digest, read_bytes
from detcheck.measure.hardware import Device
from detcheck.measure.processes import Launch, Server, Servers
from detcheck.measure.worker.service import Service
from detcheck.models.spec import Conversion, ModelSpec
from detcheck.suite import Model, Settings

SHOWN_CLASSES = 10
CONTROL = "python:detcheck.measure.worker.control:Control"


@dataclass(frozen=True)
class Side:
    model: Model
    root: Path
    device: Device
    python: str
    import_paths: tuple[Path, ...] = ()
    role: str = "now"  # sides that run at the same time need a server each
    swap: tuple[str, str] | None = None
    conversion: Conversion | None = None
    watch: tuple[str, ...] = ()

    @cached_property
    def spec(self) -> ModelSpec:
        model, settings = self.model, self.model.settings
        source, options = settings.source, model.factory_options
        if settings.weights is not None and not model.untrained:
            options["weights"] = str(model.path(settings.weights))
        if model.local_source is not None:
            source = f"{source.partition(':')[0]}:{model.path(model.local_source).absolute()}"
        mode = settings.compile if isinstance(settings.compile, str) else "default" if settings.compile else None
        return ModelSpec(source, options, model.classes, mode, self.conversion)

    def server(self, servers: Servers) -> Server:
        where = self.python, self.root, self.import_paths
        threads, card = self.model.settings.threads, self.device.selector
        launch = Launch(self.spec.source, *where, threads, card, self.swap, self.watch)
        return servers.get(launch, self.role)

    def control(self) -> "Side":
        """The control runs in detcheck's own environment, away from the project's modules."""
        settings = Settings(source=CONTROL, threads=self.model.settings.threads)
        here = Path(__file__).parent / "worker"
        return Side(Model("control", settings, here), here, self.device, sys.executable, role="control")

    def under_test(self, worker: Server) -> dict[str, str]:
        """All that may differ between two measurements without making them incomparable."""
        settings = self.model.settings
        written = {"source": settings.source, "threads": settings.threads, **self.model.factory_options}
        written |= {f"class_map {old}": new for old, new in settings.class_map.items()}
        written |= {key: value for key in ("precision", "compile", "export") if (value := getattr(settings, key))}
        if classes := self.model.classes:
            written["classes"] = ", ".join(classes) if len(classes) <= SHOWN_CLASSES else digest(repr(classes).encode())
        if self.conversion is not None and (images := self.conversion.calibration):
            content = digest(*(read_bytes(Path(each.path)) for each in images))
            written["calibration"] = f"{self.conversion.percentile or 'max'} on {len(images)} images, {content}"
        found = worker.ask(Service.fingerprint, str(self.root))
        return {name: str(value) for name, value in written.items()} | self.file_digests | found

    @cached_property
    def file_digests(self) -> dict[str, str]:
        return {
            f"file {written}": content_digest(self.model.path(written), self.model)
            for written in self.model.declared_files
        }


def python_of(model: Model) -> str:
    written = model.settings.python
    if written is None:
        return sys.executable
    return str(model.path(written)) if model.path(written).is_file() else shutil.which(written) or written


def run_build(model: Model, python: str, import_paths: list[Path]) -> None:
    """`import_paths` come before any editable install, so that each side builds with its own code."""
    if model.settings.build is None:
        return
    program, *arguments = model.settings.build
    command = [python if program == "python" else program, *arguments]
    paths = filter(None, [*map(str, import_paths), os.environ.get("PYTHONPATH")])
    variables = dict(os.environ, PYTHONPATH=os.pathsep.join(paths))
    try:
        done = subprocess.run(command, cwd=model.folder, env=variables, input=b"", capture_output=True)
    except OSError as error:
        raise DetcheckError(f"Cannot start the build command {program!r}: {error.strerror}.") from None
    if done.returncode:
        output = "\n".join((done.stdout + done.stderr).decode(errors="replace").splitlines()[-15:])
        raise DetcheckError(f"The build command {list(model.settings.build)} exited {done.returncode}:\n{output}")


def content_digest(path: Path, model: Model) -> str:
    """Digest a file, or all the files in a folder."""
    parts = []
    try:
        for each in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if not each.is_dir():
                with each.open("rb") as file:
                    parts.append(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise DetcheckError(f"Cannot read {path}, a file of the model {model.name}: {error.strerror}.") from None
    return digest(*parts)
