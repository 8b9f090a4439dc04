import pytest


def exhaustive(cases, usual):
    """Parameters of which `make test` runs the `usual` ones, and `make exhaustive` the others."""
    cases = [*cases]
    assert usual
    assert all(case in cases for case in usual), usual
    return [
        case
        if case in usual
        else pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.exhaustive)
        for case in cases
    ]
