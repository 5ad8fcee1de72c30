"""What one pytest run keeps, made when it is first needed."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from detcheck.gate.cases import Catalogue
    from detcheck.gate.fixture import Gate
    from detcheck.gate.session import Session

CATALOGUE: pytest.StashKey[Catalogue] = pytest.StashKey()
SESSION: pytest.StashKey[Session] = pytest.StashKey()
GATE: pytest.StashKey[Gate] = pytest.StashKey()


def catalogue_of(config: pytest.Config) -> Catalogue:
    from detcheck.errors import DetcheckError
    from detcheck.gate.cases import Catalogue, Options

    if CATALOGUE not in config.stash:
        typed = partial(typed_path, config)
        option, root = config.option, config.rootpath.resolve()
        python = option.detcheck_against_python
        options = Options(
            root=root,
            import_paths=tuple(config.getini("pythonpath")),
            suite=typed(option.detcheck_suite or str(root / "benchmarks" / "suite.toml")),
            baselines=typed(option.detcheck_baselines or str(root / "baselines")),
            data="sample" if option.detcheck_data == "sample" else option.detcheck_data and typed(option.detcheck_data),
            device=option.detcheck_device or "cpu",
            save=option.detcheck_save,
            runner=option.detcheck_hardware,
            reset_anchor=option.detcheck_reset_anchor,
            json=option.detcheck_json and typed(option.detcheck_json),
            pictures=option.detcheck_pictures and typed(option.detcheck_pictures),
            run_pictures=bool(option.detcheck_json) and not option.detcheck_no_run_pictures,
            against=option.detcheck_against,
            against_install=option.detcheck_against_install,
            against_python=str(typed(python)) if python and typed(python).exists() else python,
        )
        try:
            config.stash[CATALOGUE] = Catalogue(options)
        except DetcheckError as error:
            raise pytest.Collector.CollectError(str(error)) from None
    return config.stash[CATALOGUE]


def session_of(config: pytest.Config) -> Session:
    from detcheck.gate.session import Session

    if SESSION not in config.stash:
        config.stash[SESSION] = Session(catalogue_of(config))
        config.add_cleanup(config.stash[SESSION].close)
    return config.stash[SESSION]


def typed_path(config: pytest.Config, path: str) -> Path:
    return config.invocation_params.dir / Path(path).expanduser()
