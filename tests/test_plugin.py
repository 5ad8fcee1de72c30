def test_an_unrelated_project_pays_nothing_and_keeps_its_own_names(pytester):
    pytester.makeconftest(
        """
        import pytest

        def pytest_addoption(parser):
            parser.addoption("--gpu", type=int)

        @pytest.fixture
        def gate():
            return "garden"
        """
    )
    pytester.makepyfile(
        """
        import sys

        def test_unrelated(request, gate):
            assert (request.config.getoption("--gpu"), gate) == (3, "garden")
            assert {name.split(".")[1] for name in sys.modules if name.startswith("detcheck.")} == {"plugin"}
            assert not {"torch", "msgspec", "pycocotools"} & set(sys.modules)
        """
    )
    pytester.runpytest_subprocess("--gpu", "3").assert_outcomes(passed=1)


def test_pytests_own_process_never_imports_torch_while_gating(project):
    project.pytester.makeconftest("import sys\ndef pytest_unconfigure():\n    print('torch:', 'torch' in sys.modules)")
    run = project.pytester.runpytest_subprocess("benchmarks", "--detcheck-pictures=pictures")
    run.stdout.fnmatch_lines(["speed squares-b2-cpu * ms *", "accuracy squares-b2-cpu * mAP *", "torch: False"])
