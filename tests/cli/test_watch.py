import pytest

from mishear.cli.watch import progress_bar
from mishear.experiments.progress import RunProgress


@pytest.mark.parametrize(
    ("now", "line"),
    [
        (RunProgress("passes", 0, 1), "0 of 1 pass"),
        (RunProgress("passes", 1, 2), "1 of 2 passes"),
        (RunProgress("examples", 1, 1), "1 of 1 example"),
        (RunProgress("clips read", 1), "1 clip read"),
    ],
)
def test_one_of_a_kind_is_counted_in_the_singular(capsys, now, line):
    with progress_bar() as show:
        show(now)
    assert capsys.readouterr().err == f"{line}\n"
