import re
import tomllib

import pytest

from detcheck.measure.hardware import Hardware

SMALL = "batch_sizes = [1, 4, 2]\noptions.most = 2"


def test_running_out_at_one_batch_size_leaves_the_others_and_can_be_declared(project):
    project.suite(SMALL)
    run = project.run("--detcheck-save=new", only="accuracy")
    assert list(run.verdicts.values()) == ["recorded", "error", "recorded"]
    assert re.search(r"accuracy squares-b4-cpu +- +out of memory +- +error", run.output)
    declaration = re.search(r"declare that: (.*)", run.output)[1]
    assert list(tomllib.loads(declaration)["expect_out_of_memory"].values()) == [[4]]
    project.suite(f"{SMALL}\n{declaration}")
    declared = project.run("-k", "b4")
    assert (declared.status, list(declared.verdicts.values())) == (0, ["out-of-memory"] * 2)
    assert "2 xfailed" in declared.output


@pytest.mark.parametrize("declaration", ['"runner-b" = [4]', "cpu = [2]"])
def test_a_declaration_for_other_hardware_or_another_size_excuses_nothing(project, declaration):
    project.suite(f"{SMALL}\nexpect_out_of_memory = {{ {declaration} }}")
    project.run("-k", "b4", "--detcheck-hardware=runner-a", only="accuracy").assert_red("error", "out of memory")


def test_a_declaration_does_not_excuse_a_case_that_once_fitted(recorded):
    recorded.suite("expect_out_of_memory.cpu = [2]", most=1)
    recorded.run().assert_red("regressed", "where it once fitted")


def test_a_variant_that_fits_where_its_parent_does_not_is_still_judged(project):
    variant = '[models.variant]\nparent = "squares"\noptions = { most = 4, fault = "no green" }'
    project.suite(f"{SMALL}\nexpect_out_of_memory.cpu = [4]\n{variant}")
    project.run("-k", "variant-b4", only="accuracy").assert_red("regressed", "from 100.00 to 50.00")


def test_hardware_is_named_by_whole_words():
    card = Hardware("AMD EPYC 7B13", 1, "NVIDIA A100-SXM4-40GB", "lab-3")
    names = ("A100", "a100 sxm4", "lab-3", "A10", "EPYC", "cpu", "")
    assert [card.is_named(each) for each in names] == [True] * 3 + [False] * 4
