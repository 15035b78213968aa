import inspect
import traceback

import pytest

from examples import bug_gallery

BUGS = pytest.mark.parametrize("bug", bug_gallery.GALLERY, ids=lambda bug: bug.__name__)


def marked_lines(bug):
    lines, first = inspect.getsourcelines(bug)
    return {first + i for i, line in enumerate(lines) if line.rstrip().endswith("# caught")}


@BUGS
def test_the_bug_is_caught_every_time_at_its_lines(bug):
    error, words = bug_gallery.GALLERY[bug]
    for _ in range(20):
        with pytest.raises(error) as raised:
            bug_gallery.run(bug, fixed=False)
        assert words in str(raised.value)
        is_finding = issubclass(error, bug_gallery.openreg.SanitizerError)
        text = (
            str(raised.value) if is_finding else "".join(traceback.format_exception(raised.value))
        )
        form = "bug_gallery.py:{}\n" if is_finding else 'bug_gallery.py", line {},'
        assert marked_lines(bug) and all(form.format(line) in text for line in marked_lines(bug))


@BUGS
def test_the_fix_is_never_reported(bug):
    for _ in range(20):
        bug_gallery.run(bug, fixed=True)
