import pytest
from repositories import commit, write

from detcheck.measure.git import Commit
from detcheck.measure.pins import bumps

ADDRESS = "git+https://example.com/lib.git"


def found(folder, name, template, old="1.0", new="2.0", **how):
    write(folder / name, template.replace("VERSION", old))
    commit(folder)
    (folder / name).write_text(template.replace("VERSION", new), **how)
    return [(str(bump.before), str(bump.now)) for bump in bumps(Commit.named("HEAD", folder))]


@pytest.mark.parametrize(
    ("name", "template", "pin"),
    [
        (
            "requirements.txt",
            "other==1\nMy_Lib[gpu] == VERSION ; python_version > '3' \\\n  --hash=sha256:ab",
            "==VERSION",
        ),
        ("requirements/gpu.txt", "my-lib>=VERSION,<9  # not other==VERSION", ">=VERSION,<9"),
        ("ci/constraints-cuda.txt", f"my-lib @ {ADDRESS}@vVERSION", f" @ {ADDRESS}@vVERSION"),
        ("requirements.txt", f"-e {ADDRESS}@VERSION#egg=my_lib", f" @ {ADDRESS}@VERSION#egg=my_lib"),
        ("requirements.txt", "wheels/my_lib-VERSION-py3-none-any.whl", " @ wheels/my_lib-VERSION-py3-none-any.whl"),
        ("pyproject.toml", '[project]\nversion = "VERSION"\ndependencies = ["my.lib==VERSION"]', "==VERSION"),
        ("pyproject.toml", '[project.optional-dependencies]\ngpu = ["my-lib~=VERSION"]', "~=VERSION"),
        ("pyproject.toml", '[tool.poetry.dependencies]\nmy-lib = { version = "VERSION" }', "==VERSION"),
        ("uv.lock", '[[package]]\nname = "my-lib"\nversion = "VERSION"\nsource = { registry = "a" }', "==VERSION"),
        (
            "poetry.lock",
            '[[package]]\nname = "my-lib"\nversion = "VERSION"\n[package.dependencies]\nb = ">=VERSION"',
            "==VERSION",
        ),
        ("pylock.toml", '[[packages]]\nname = "my-lib"\nversion = "VERSION"', "==VERSION"),
        ("Pipfile.lock", '{"default": {"my-lib": {"version": "==VERSION"}}}', "==VERSION"),
        ("setup.py", 'setup(version="VERSION", install_requires=["my-lib==VERSION"])', "==VERSION"),
        ("environment.yml", "dependencies:\n  - my-lib=VERSION=py311\n", "==VERSION.*"),
        ("requirements/gpu/cu12.txt", "my-lib==VERSION\nother==VERSION; python_version < '3'", "==VERSION"),
        ("env.yml", "dependencies:\n  - my-lib=VERSION\n", "==VERSION.*"),
        ("Containerfile", "ARG LIB=VERSION\nRUN pip install my-lib==${LIB}", "==VERSION"),
        (".github/workflows/a.yml", "lib: ['VERSION', '9']\nrun: pip install my-lib==${{ matrix.lib }}", "==VERSION"),
        ("Dockerfile", "RUN pip install other==3 my-lib==VERSION", "==VERSION"),
    ],
)
def test_a_bump_is_found_however_it_is_written(tmp_path, name, template, pin):
    expected = tuple(f"my-lib{pin}".replace("VERSION", version) for version in ("1.0", "2.0"))
    assert found(tmp_path, name, template) == [expected]


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("docs/requirements.txt", "my-lib==VERSION"),
        ("uv.lock", '[[package]]\nname = "mine"\nversion = "VERSION"\nsource = { editable = "." }'),
        ("pyproject.toml", '[build-system]\nrequires = ["numpy==VERSION"]'),
        ("requirements.txt", "my-lib==1.0  # since VERSION"),
    ],
)
def test_what_does_not_reach_the_model_is_no_bump(tmp_path, name, template):
    assert found(tmp_path, name, template) == []


def test_a_file_that_powershell_wrote_reads_the_same(tmp_path):
    assert found(tmp_path, "requirements.txt", "a==1\nb==VERSION\n", encoding="utf-16", newline="\r\n") == [
        ("b==1.0", "b==2.0")
    ]


def test_a_bump_is_found_in_an_included_file(tmp_path):
    write(tmp_path / "requirements.txt", "-r deps/all.txt")
    write(tmp_path / "deps/all.txt", "-r base.txt\n-r all.txt")
    assert found(tmp_path, "deps/base.txt", "my-lib==VERSION") == [("my-lib==1.0", "my-lib==2.0")]
