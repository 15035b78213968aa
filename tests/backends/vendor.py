"""A vendor's machine: an environment of its own, with the SDK installed and no package index."""

import os
import sys
import sysconfig
import venv
from pathlib import Path

from tests.helpers import ROOT, run


class Vendor:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.programs = folder / "bin"
        [self.packages] = folder.glob("lib/*/site-packages")
        ours = sysconfig.get_path("purelib")
        (self.packages / "outer.pth").write_text(f"import site; site.addsitedir({ours!r})\n")
        for program, module in (("pip", "pip"), ("pytest", "pytest"), ("openreg", "openreg_sdk")):
            script = self.programs / program
            script.write_text(f'#!/bin/sh\nexec python -P -m {module} "$@"\n')
            script.chmod(0o755)

    def shell(self, script, cwd):
        """Return what the commands print. All must succeed."""
        path = os.pathsep.join(
            [str(self.programs), str(Path(sys.executable).parent), os.environ["PATH"]]
        )
        settings = {"PATH": path, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": ""}
        done = run("sh", "-ec", script, cwd=cwd, **settings)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
        return done.stdout


def assert_has_the_sdks_features(package, folder):
    options = ("-q", "--noconftest", "-c", os.devnull, "-p", "no:cacheprovider", "--openreg")
    command = (sys.executable, "-m", "pytest", *options, "--openreg-backend", package)
    done = run(*command, ROOT / "tests/backends/features.py", cwd=folder, OPENREG_FALLBACK="allow")
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


def line_count(files):
    return sum(len(file.read_text().splitlines()) for file in files)
