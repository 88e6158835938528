"""The versions of CPython that are tested. The fixture `python` gives each one's program."""

import pytest

VERSIONS = ["debian", *(f"3.{minor}" for minor in range(9, 16)), "3.13t", "3.14t"]


def versions(*names):
    return pytest.mark.parametrize("version", [pytest.param(name, marks=pytest.mark.xdist_group(f"python{name}")) for name in names])


each_version = versions(*VERSIONS)
