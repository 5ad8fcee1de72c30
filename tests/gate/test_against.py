import sys

import pytest
from repositories import AGAINST, OFFSET_MODEL, READ_WEIGHTS, commit, git, write


def test_a_change_cannot_drop_its_parent_or_declare_its_own_hunger(project):
    project.suite('[models.variant]\nparent = "squares"\noptions.fault = "no green"')
    commit(project.root)
    project.suite('[models.variant]\nsource = "python:squares:Squares"\noptions.fault = "no green"')
    project.run(AGAINST, "-k", "variant", only="accuracy").assert_red("regressed", "Against its parent squares")
    project.suite("expect_out_of_memory.cpu = [2]", most=1)
    project.run(AGAINST, "-k", "squares-b2", only="accuracy").assert_red("regressed", "where the reference does not")


@pytest.mark.parametrize("names", [("rouge", "green"), ("rouge", "vert")])
def test_a_renamed_class_is_still_compared(project, names):
    project.suite('classes = ["rood", "green"]\nclass_map.rood = "red"')
    commit(project.root)
    project.edit_annotations(lambda coco: [each.update(name=names[at]) for at, each in enumerate(coco["categories"])])
    project.suite(f"classes = {list(names)}", shift=1)
    run = project.run(AGAINST, only="accuracy")
    run.assert_red("regressed", "mAP fell from 100.00 to 90.00", "The reference has other names for: rouge")


@pytest.mark.parametrize(
    "earlier",
    ["options.fault = 'no green'\nclasses = ['red']", "classes = ['red', 'blue']\noptions.fault = 'no green'"],
)
def test_a_new_class_hides_no_loss_in_the_others(project, earlier):
    project.suite(earlier)
    commit(project.root)
    project.suite()
    project.run(AGAINST, only="accuracy").assert_green("improved")
    project.suite(shift=1)
    run = project.run(AGAINST, only="accuracy")
    run.assert_red("regressed", "mAP of the other classes fell from 100.00 to 90.00", "would hide that: green.")


def test_a_generated_module_and_a_failed_checkout_say_what_to_do(project):
    write(project.root / "versioned.py", "import generated\nfrom squares import Squares")
    project.suite(source="python:versioned:Squares")
    commit(project.root)
    write(project.root / "generated.py", "")
    project.run(AGAINST, only="accuracy").assert_red("error", "No module named 'generated'", "`shared_files`")
    blob = git(project.root, "rev-parse", "HEAD:versioned.py").decode().strip()
    (project.root / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    project.run(AGAINST, only="accuracy").assert_red("error", "Cannot unpack HEAD", "set TMPDIR", "versioned.py")


def test_a_change_may_switch_off_masks_that_cannot_be_scored(project):
    project.edit_annotations(lambda coco: coco["annotations"][0].update(segmentation=[[2, 10, 22, 10, 22, 30]]))
    project.suite(masks="whole")
    commit(project.root)
    project.run(AGAINST, only="accuracy").assert_red("error", "has no segmentation", "set masks = false")
    project.suite("masks = false", masks="whole")
    project.run(AGAINST, only="accuracy").assert_green("pass")


def test_a_revision_needs_no_baseline_and_the_checkout_stays_as_it_was(project):
    write(project.root / ".gitignore", "std*\n.pytest_cache\n.benchmarks\n__pycache__\n")
    commit(project.root)
    project.run(AGAINST).assert_green("pass")
    project.suite("max_slowdown = 0.99\nmax_map_drop = 100", fault="shifted", ms=24)
    git(project.root, "add", "-A")
    state = [git(project.root, *command) for command in (["status", "-s"], ["diff", "--cached"], ["worktree", "list"])]
    project.run(AGAINST).assert_red("regressed", "fault: none -> shifted", AGAINST)  # by the stricter budgets
    assert state == [
        git(project.root, *each) for each in (["status", "-s"], ["diff", "--cached"], ["worktree", "list"])
    ]


@pytest.mark.parametrize("install", ["path", "finder", "copy"])
def test_each_side_imports_its_own_code_under_a_src_layout(project, environment, install):
    python, packages = environment
    module = project.root / "src" / "vision" / "__init__.py"
    write(module, OFFSET_MODEL.format(offset=0))
    project.suite(f'python = "{python}"', source="python:vision:Offset")
    commit(project.root)
    write(module, OFFSET_MODEL.format(offset=3))
    if install == "copy":
        write(packages / "vision" / "__init__.py", module.read_text())
        project.run(AGAINST, only="accuracy").assert_red("error", "an installed copy", "pip install -e")
        return
    finder = (
        "import importlib.util, sys\n"
        "class Finder:\n"
        "    def find_spec(name, path, target=None):\n"
        f"        return importlib.util.spec_from_file_location(name, {str(module)!r}) if name == 'vision' else None\n"
        "sys.meta_path.append(Finder)\n"
    )
    write(packages / "editable_finder.py", finder)
    write(packages / "vision.pth", f"{module.parents[1]}\n" if install == "path" else "import editable_finder\n")
    project.run(AGAINST, only="accuracy").assert_red("regressed", "code src/vision/__init__.py")


def test_a_copy_that_pip_made_from_anywhere_in_the_tree_is_refused(project, environment):
    python, packages = environment
    source = project.root / "libs" / "vision"
    for folder in (source, packages):
        write(folder / "acme" / "vision.py", OFFSET_MODEL.format(offset=0))
    write(packages / "vision-1.dist-info" / "METADATA", "Name: vision\nVersion: 1")
    write(packages / "vision-1.dist-info" / "RECORD", "acme/vision.py,,")
    write(packages / "vision-1.dist-info" / "direct_url.json", f'{{"url": "{source.as_uri()}", "dir_info": {{}}}}')
    project.suite(f'python = "{python}"', source="python:acme.vision:Offset")
    commit(project.root)
    project.run(AGAINST, only="accuracy").assert_red("error", "an installed copy")


def test_a_shared_folder_that_git_holds_in_part_is_whole_on_both_sides(project):
    for name, text in {".gitignore": "*.bin", "weights/.gitkeep": "", "weights/offset.bin": "0"}.items():
        write(project.root / name, text)
    write(project.root / "vision.py", OFFSET_MODEL.format(offset="int(Path('weights/offset.bin').read_text())"))
    project.suite('shared_files = ["../weights"]', source="python:vision:Offset")
    commit(project.root)
    project.run(AGAINST, only="accuracy").assert_green("pass")


def test_a_submodule_is_taken_at_the_revisions_commit(project, tmp_path):
    write(tmp_path / "vision" / "__init__.py", OFFSET_MODEL.format(offset=0))
    commit(tmp_path / "vision")
    project.suite(source="python:vision:Offset")
    git(project.root, "init")
    git(project.root, "submodule", "add", str(tmp_path / "vision"))
    commit(project.root)
    write(project.root / "vision" / "__init__.py", OFFSET_MODEL.format(offset=3))
    project.run(AGAINST, only="accuracy").assert_red("regressed")


@pytest.mark.parametrize("place", ["ignored", "outside", "undeclared"])
def test_weights_that_git_does_not_hold_are_never_silently_compared_with_themselves(project, tmp_path, place):
    weights = (tmp_path if place == "outside" else project.root) / "offset.bin"
    written = "../offset.bin" if place == "ignored" else weights
    write(weights, "0")
    write(project.root / ".gitignore", "*.bin")
    offset = f"int(Path({str(weights)!r}).read_text())" if place == "undeclared" else READ_WEIGHTS
    write(project.root / "vision.py", OFFSET_MODEL.format(offset=offset))
    declaration = "" if place == "undeclared" else f'weights = "{written}"'
    project.suite(declaration, source="python:vision:Offset")
    commit(project.root)
    project.run(AGAINST, only="accuracy").assert_red("error", "offset.bin", "compared with itself")
    project.suite(f'{declaration}\nshared_files = ["{written}"]', source="python:vision:Offset")
    project.run(AGAINST, only="accuracy").assert_green("pass")


def test_each_side_builds_its_own_weights(project):
    write(project.root / ".gitignore", "*.bin")
    write(project.root / "vision.py", OFFSET_MODEL.format(offset=READ_WEIGHTS))
    write(project.root / "recipe.py", "OFFSET = 0")
    write(project.root / "benchmarks" / "export.py", "import recipe\nopen('w.bin', 'w').write(str(recipe.OFFSET))")
    project.suite('weights = "w.bin"\nbuild = ["python", "export.py"]', source="python:vision:Offset")
    commit(project.root)
    write(project.root / "recipe.py", "OFFSET = 3")
    project.run(AGAINST, only="accuracy").assert_red("regressed", "file w.bin:")


def test_another_environment_is_compared_side_by_side(project, environment):
    python, _ = environment
    offset = f"3 * (__import__('sys').prefix == {sys.prefix!r})"
    write(project.root / "vision.py", OFFSET_MODEL.format(offset=offset))
    project.suite(source="python:vision:Offset")
    run = project.run(f"--detcheck-against-python={python}")
    assert list(run.verdicts.values()) == ["pass", "regressed"], run.output


def test_what_prevents_the_comparison_is_named(project):
    project.run(AGAINST, only="accuracy").assert_red("error", "not a git repository")
    project.suite(fault="raises")
    commit(project.root)
    project.suite()
    project.run(AGAINST, only="accuracy").assert_red("error", "On the reference side", "anchors")
    project.run("--detcheck-against=trunk", only="accuracy").assert_red("error", "no revision 'trunk'")
    assert project.run(AGAINST, "--detcheck-save=all").status == pytest.ExitCode.USAGE_ERROR
    assert project.run("--detcheck-against=").status == pytest.ExitCode.USAGE_ERROR
