"""Log the files, modules and functions that this Python process uses.

Python imports this file at start-up when its folder is on PYTHONPATH, so it also reaches a model's helper processes.
The watch slows a process, which is therefore never timed. It can use nothing but the standard library.
"""

import contextlib
import importlib
import os
import sys
from importlib.machinery import SourceFileLoader
from types import FrameType
from typing import Any

LOG, *PROJECT = os.environ["DETCHECK_WATCH"].split(os.pathsep)
PROJECT_FOLDERS = tuple(folder + os.sep for folder in PROJECT)
# ONNX Runtime, OpenCV and safetensors open files unseen by Python, so it is enough that the project names one of these.
WEIGHTS = (
    *(".onnx", ".ort", ".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".engine", ".plan", ".trt", ".tflite", ".pb"),
    *(".weights", ".caffemodel", ".h5", ".keras", ".npz", ".npy", ".pkl", ".torchscript", ".pt2", ".pdparams"),
    *(".pth.tar", ".pt.tar", ".pt.gz", ".pkl.gz", ".pickle", ".joblib", ".msgpack", ".gguf", ".hdf5", ".mlmodel"),
)
FUNCTION = 1  # a code object's flag, which modules and class bodies lack

_log = os.open(LOG, os.O_WRONLY | os.O_APPEND)
_started = os.stat(os.path.dirname(LOG)).st_mtime  # noqa: PTH116, PTH120
_seen: set[bytes] = set()
_importing = [True]  # for each import under way, whether it is the project's


def _write(kind: bytes, text: bytes) -> None:
    if (entry := kind + text + b"\0") not in _seen and b"\0" not in text:
        _seen.add(entry)
        with contextlib.suppress(OSError):  # a helper may close every file that it inherits
            os.write(_log, entry)


def _note(kind: bytes, path: object) -> None:
    if isinstance(path, (str, bytes, os.PathLike)):  # a helper's Python may be too old for `str | bytes`
        _write(kind, os.fsencode(os.path.abspath(path)))  # noqa: PTH100


def _audit(event: str, arguments: Any) -> None:
    if event == "open" and not arguments[2] & os.O_WRONLY:
        _note(b"r", arguments[0])
        with contextlib.suppress(OSError, ValueError):
            if os.stat(arguments[0]).st_mtime < _started:  # noqa: PTH116
                _note(b"o", arguments[0])
    elif event == "import":
        _write(b"m", arguments[0].partition(".")[0].encode())
        _note(b"r", arguments[1])
    elif event in ("subprocess.Popen", "os.exec", "os.posix_spawn", "ctypes.dlopen"):
        words = arguments[1] if len(arguments) > 1 and isinstance(arguments[1], (list, tuple)) else ()
        folder = arguments[2] if event == "subprocess.Popen" and arguments[2] else ""
        for word in map(os.fsdecode, filter(None, (arguments[0], *words))):
            for part in {word, *word.split()}:  # a shell's command is one word
                path = os.path.join(os.fsdecode(folder), part.strip("'\"<;"))  # noqa: PTH118
                _note(b"r" if path.endswith(WEIGHTS) else b"x", path)
        if event == "subprocess.Popen" and isinstance(arguments[3], dict):
            _keep_watching(arguments[3])


def _keep_watching(environment: "dict[str, str]") -> None:
    """Add the watch to the environment that a model has made for its helper."""
    own, given = os.path.dirname(__file__), environment.get("PYTHONPATH", "")  # noqa: PTH120
    if own not in os.fsdecode(given).split(os.pathsep):
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [own, os.fsdecode(given)]))
    environment["DETCHECK_WATCH"] = os.pathsep.join([LOG, *PROJECT])


def _in_project(frame: "FrameType | None") -> bool:
    return frame is not None and _is_projects(frame.f_code.co_filename)


def _is_projects(file: str) -> bool:
    return file.startswith(PROJECT_FOLDERS) and "-packages" + os.sep not in file


def _note_weights(values: Any) -> None:
    for value in values:
        kind = type(value)  # `isinstance` would wake lazy objects
        if (kind is str or kind.__name__.endswith(("PosixPath", "WindowsPath"))) and str(value).endswith(WEIGHTS):
            _note(b"r", value)


def _on_call(frame: FrameType, event: str, argument: Any) -> Any:
    """Look at what the project's code passes to a library, and what it gets back."""
    if not (_in_project(frame.f_back) or _in_project(frame)):
        return None
    frame.f_trace_lines, code = False, frame.f_code
    if _in_project(frame) and code.co_flags & FUNCTION and not code.co_name.startswith("<"):
        owner = getattr(code, "co_qualname", code.co_name).partition(".")[0]
        _note(b"c", f"{code.co_filename}:{owner}")
    return _on_return


def _on_return(frame: FrameType, event: str, argument: Any) -> Any:
    code = frame.f_code
    if event == "return" and _in_project(frame):
        if code.co_name != "<module>":  # a module's constants include defaults that are never used
            _note_weights([*code.co_consts, *frame.f_locals.values(), *map(frame.f_globals.get, code.co_names)])
    elif event == "return" and _in_project(frame.f_back):
        passed = list(map(frame.f_locals.get, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]))
        builds_paths = any(name in code.co_filename for name in ("pathlib", "posixpath", "ntpath", "<frozen os>"))
        if not builds_paths:
            _note_weights(passed)
        elif frame.f_back and frame.f_back.f_code.co_name != "<module>":
            _note_weights([argument])
    return _on_return


def _exec_module(loader: Any, module: Any, run: Any = SourceFileLoader.exec_module) -> None:
    """Trace calls from the project's first import on, but not while a library imports, which would take seconds."""
    global _tracer
    own = _is_projects(loader.path)
    _tracer, outer = _on_call if own else _tracer, _importing[-1]
    _importing.append(own)
    sys.settrace(_tracer if own else None)
    try:
        run(loader, module)
    finally:
        _importing.pop()
        sys.settrace(_tracer if outer else None)


def _run_the_environments_own() -> None:
    this = sys.modules.pop(__name__)
    sys.path.remove(os.path.dirname(__file__))  # noqa: PTH120
    with contextlib.suppress(ImportError):
        importlib.import_module(__name__)
    sys.modules[__name__] = this


_run_the_environments_own()
_tracer = _on_call if _is_projects(os.path.abspath(sys.argv[0])) else None  # noqa: PTH100  (a helper's script)
sys.addaudithook(_audit)
SourceFileLoader.exec_module = _exec_module  # type: ignore[method-assign, assignment]
sys.settrace(_tracer)
