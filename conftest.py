def pytest_addoption(parser):
    # The plugin leaves this name alone, because many projects have a --gpu of their own.
    parser.addoption(
        "--gpu", action="store_const", const="cuda", dest="detcheck_device", help="run on every visible GPU"
    )
