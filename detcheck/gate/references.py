"""Finding what runs beside the working tree's model: a revision's, or the same one in another environment."""

import contextlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from detcheck.data.images import ImageFile
from detcheck.errors import DetcheckError, OutOfMemoryError
from detcheck.files import digest, relative
from detcheck.gate.cases import Catalogue
from detcheck.measure import adapter, environment, pins
from detcheck.measure.processes import Servers
from detcheck.measure.revision import Revision, unpacked
from detcheck.measure.side import Side, content_digest, python_of, run_build
from detcheck.measure.worker.origins import Origins
from detcheck.report import references as say
from detcheck.store.acceptances import Acceptance, read_acceptance
from detcheck.store.checks import Check
from detcheck.suite import Model
from detcheck.text import listing
from detcheck.verdict import cases
from detcheck.verdict.reference import Kind


@dataclass(frozen=True)
class Counterpart:
    """A model's reference in this run, before anything is measured."""

    kind: Kind
    side: Side | None = None  # None where the baselines are the reference
    entry: Model | None = None  # the revision's own, with its paths in the working tree
    digest: str = ""  # of all that the revision's model is made of
    checks: tuple[Check, ...] = ()  # what is already known to stand in the way of a comparison
    notice: str | None = None


class References:
    def __init__(self, catalogue: Catalogue, servers: Servers, cleanup: contextlib.ExitStack) -> None:
        self._catalogue, self._options, self._servers, self._cleanup = catalogue, catalogue.options, servers, cleanup
        self._environments: dict[tuple[object, ...], str] = {}

    def find(self, now: Side, image: ImageFile) -> Counterpart:
        """Prepare the reference of a model, and make sure that it is not that very model."""
        options = self._options
        if options.against is None:
            if options.against_python is None:
                return Counterpart("stored")
            if now.model.settings.build:
                raise DetcheckError("Each side's `build` needs a folder of its own. Add --detcheck-against=HEAD.")
            return Counterpart("environment", replace(now, role="reference", python=options.against_python))
        revision = self.revision
        own = cache(lambda: revision.watch(now, image, self._servers, bool(self._bumps)))
        if entry := self._catalogue.earlier_suite.entries.get(now.model.name):
            notice = say.renamed(revision.name, entry.name) if entry.name != now.model.name else None
            return replace(self._prepared(revision, entry, now, image, own)[0], entry=entry, notice=notice)
        return self._with_todays_entry(now, image, own)

    def new_case(self, model: Model, why: str) -> Counterpart:
        """Return the counterpart of a case that the revision cannot run."""
        check = cases.new_case(revision_has_suite=bool(self._catalogue.earlier_suite.models))
        notice = say.new_case(self._catalogue.earlier_suite.commit.name, why)
        return Counterpart("stored", digest=entry_digest(model), checks=(check,), notice=notice)

    def merged(self, paths: list[Path]) -> list[Acceptance]:
        """Read the revision's copies of these files of accepted losses."""
        inside = (path for path in paths if path.resolve().is_relative_to(self.revision.tree))
        return [read_acceptance(copy) for copy in map(self.revision.moved, inside) if copy.is_file()]

    @cached_property
    def revision(self) -> Revision:
        return self._unpack()

    def _with_todays_entry(self, now: Side, image: ImageFile, own: Callable[[], Origins]) -> Counterpart:
        source = own().source_file if now.model.settings.source.startswith("python:") else None
        revision, loan = self.revision if source is None else self._unpack(), None  # other models must not see it
        if source:
            loan = adapter.lend(Path(source), revision.moved(Path(source)), now.model.settings.source.split(":")[2])
        if loan and (former := adapter.renamed_from(loan, self._shrunken_modules(revision, loan))):
            return self.new_case(now.model, say.renamed_code(former))
        try:
            lent = loan.file if loan and loan.whole else None
            found, files, called = self._prepared(revision, now.model, now, image, own, lent)
        except OutOfMemoryError:
            raise
        except DetcheckError as error:
            cause = str(error).splitlines()[0].replace(str(revision.checkout), revision.name)
            return self.new_case(now.model, say.cannot_run(cause.removeprefix("On the reference side: ")))
        if not (self._options.against_python or adapter.uses_revision(files, called, loan)):
            return self.new_case(now.model, say.USES_NOTHING)
        shown = None
        if source and loan:
            shown = f"{listing(loan.names)} in " * bool(loan.names and not loan.whole) + relative(
                Path(source), now.root
            )
        return replace(found, notice=say.todays_entry(revision.name, shown))

    def _shrunken_modules(self, revision: Revision, loan: adapter.Loan) -> dict[Path, Path]:
        """Map the revision's modules that lent code may have come from to their places in the working tree."""
        names = (path for path in self._catalogue.earlier_suite.commit.files if path.endswith(".py"))
        places = {revision.checkout / path: revision.tree / path for path in names}
        return {theirs: todays for theirs, todays in places.items() if theirs == loan.file or not todays.exists()}

    def _prepared(
        self,
        revision: Revision,
        entry: Model,
        now: Side,
        image: ImageFile,
        own: Callable[[], Origins],
        lent: Path | None = None,
    ) -> tuple[Counterpart, list[Path], list[str]]:
        """Build and watch an entry on the revision's code. Also return the files and functions that it uses there."""
        model, root = replace(entry, folder=revision.moved(entry.folder)), revision.moved(now.root)
        for folder in (model.folder, root):
            folder.mkdir(parents=True, exist_ok=True)
        swap, python = (str(revision.tree), str(revision.checkout)), self._python(entry, now, own)
        side = replace(now, role="reference", model=model, root=root, swap=swap, python=python)
        revision.link_shared_files(now.model)
        run_build(model, python, revision.import_paths(now.root))
        revision.require_own_files(now.model, model)
        for each in (now, side):
            each.server(self._servers)  # their imports run meanwhile, on other cores
        theirs = revision.watch(side, image, self._servers, bool(self._bumps))
        revision.require_own_code(now.model, theirs, own)
        checks = (
            cases.libraries(self._bumps, theirs.libraries, own().libraries, python == now.python) if self._bumps else ()
        )
        used = {*map(Path, theirs.revision_files), *(model.path(written).resolve() for written in model.declared_files)}
        files = sorted(path for path in used if path.is_relative_to(revision.checkout) and path != lent)
        contents = [entry_digest(entry), *(content_digest(path, model) for path in files)]
        found = Counterpart("revision", side, digest=digest(" ".join(contents).encode()), checks=tuple(checks))
        return found, files, theirs.called

    def _python(self, entry: Model, now: Side, own: Callable[[], Origins]) -> str:
        """Choose the revision's interpreter, and install its library versions if that was asked for."""
        if python := self._options.against_python:
            return python
        if python_of(entry) != now.python and Path(python_of(entry)).is_file():  # the change moved to a new one
            return python_of(entry)
        if not (self._options.against_install and self._bumps):
            return now.python
        used = own().libraries
        wanted = tuple(
            bump.before
            for bump in self._bumps
            # The revision may also need a library that the change has removed.
            if (not bump.before.allows(used[bump.name], False) if bump.name in used else not bump.now.choices)
        )
        if wanted and (now.python, wanted) not in self._environments:
            folder = Path(tempfile.mkdtemp(dir=self.revision.checkout.parent))
            options = pins.index_options(self._catalogue.earlier_suite.commit)
            self._environments[now.python, wanted] = environment.install(
                wanted, options, now.python, self.revision, folder
            )
        return self._environments.get((now.python, wanted), now.python)

    @cached_property
    def _bumps(self) -> list[pins.Bump]:
        return pins.bumps(self._catalogue.earlier_suite.commit)

    def _unpack(self) -> Revision:
        return self._cleanup.enter_context(unpacked(self._catalogue.earlier_suite.commit))


def entry_digest(model: Model) -> str:
    return digest(ascii(sorted(model.behaviour.items())).encode())
