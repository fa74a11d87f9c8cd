import subprocess
import sys
from unittest.mock import Mock

from cliptell import cli


def test_names_are_not_expanded_as_patterns_on_windows(monkeypatch):
    settings = {}
    monkeypatch.setattr(cli, "app", settings.update)
    monkeypatch.setattr(cli, "logging", Mock())
    cli.main()
    assert settings["windows_expand_args"] is False


def test_the_commands_load_without_the_heavy_libraries():
    code = "import sys, cliptell.cli; print({'av', 'pyarrow', 'faster_whisper'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
