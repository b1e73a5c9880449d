"""Runs the command as a user would."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"


class Cli:
    def __init__(self, data, config=None):
        self.data, self.config = Path(data), config
        self._started = []

    def configure(self, text):
        self.config = self.data.with_name(f"{self.data.name}.toml")
        self.config.write_text(text)

    def __call__(self, *arguments, status=0, stdin=None, env=None):
        """Run to the end. Pass `status=None` to accept any."""
        result = subprocess.run(
            self.command_line(*arguments),
            input=stdin or "",
            capture_output=True,
            text=True,
            env=environment(env),
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert status is None or result.returncode == status, result.stderr
        return result

    def rows(self, *arguments):
        return json.loads(self(*arguments, "--format", "json").stdout)

    def sql(self, query):
        return self.rows("sql", query)

    def start(self, *arguments, env=None):
        """Run in the background until the test ends. Its `log` is the path of its output."""
        log = self.data.with_name(f"{self.data.name}-{len(self._started)}.log")
        with log.open("w") as output:
            process = subprocess.Popen(
                self.command_line(*arguments),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment(env),
            )
        process.log = log
        self._started.append(process)
        return process

    def command_line(self, *arguments):
        config = ["--config", self.config] if self.config else []
        words = [sys.executable, "-m", "jobledger", *arguments, "--data", self.data, *config]
        return [str(word) for word in words]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()


def environment(extra=None):
    return {**os.environ, "TZ": "UTC", **(extra or {})}


def wait_for(condition, timeout=120, interval=0.1):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(interval)
    return value
