# SPDX-License-Identifier: GPL-2.0
"""rxe-run on a terminal."""

import os
import select
import subprocess
import termios
from contextlib import contextmanager

from running import RXE_RUN


class Terminal:
    def __init__(self):
        self.master, self.device = os.openpty()
        termios.tcsetwinsize(self.device, (30, 100))
        self._seen = b""

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        """Reads up to `text`, and returns what came before it."""
        while text.encode() not in self._seen:
            assert select.select([self.master], [], [], 30)[0], f"No {text!r} in {self._seen}"
            self._seen += os.read(self.master, 4096)
        before, _, self._seen = self._seen.partition(text.encode())
        return before


@contextmanager
def on_terminal(*argv):
    terminal = Terminal()
    environment = os.environ | {"SHELL": "/bin/sh", "PS1": "prompt>", "RXE_RUN": str(RXE_RUN)}
    with subprocess.Popen(
        argv, env=environment, preexec_fn=lambda: os.login_tty(terminal.device)
    ) as process:
        try:
            yield terminal, process
        finally:
            process.kill()
            os.close(terminal.master)
            os.close(terminal.device)


def test_without_a_command_it_gives_an_interactive_shell():
    with on_terminal(RXE_RUN) as (terminal, process):
        terminal.expect("prompt>")
        terminal.type("hostname; stty size\r")
        terminal.expect("node1\r\n30 100\r\nprompt>")

        terminal.type("sh -c 'trap \"stty size\" WINCH; echo $((6 * 7)); while :; do :; done'\r")
        terminal.expect("42")
        termios.tcsetwinsize(terminal.device, (40, 120))
        terminal.expect("40 120")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("kill -9 %1; sh -c 'echo $((7 * 7)); exec sleep 100'\r")
        terminal.expect("49")
        terminal.type("\x03")
        terminal.expect("prompt>")

        terminal.type("exit 3\r")
        assert process.wait() == 3


def test_the_terminal_is_restored_after_a_time_out():
    script = 'stty -g; "$RXE_RUN" --timeout 0.2 sleep 100; echo "status $?"; stty -g; echo end'
    with on_terminal("sh", "-c", script) as (terminal, _):
        before = terminal.expect("\r\n")
        terminal.expect("timed out after 200ms\r\nstatus 124\r\n")
        assert terminal.expect("\r\nend") == before


def test_in_a_pipeline_the_terminal_stays_cooked_and_ctrl_c_reaches_the_whole_job():
    command = "[ -t 2 ] && echo screen >&2; head -n1; (trap 'echo child >&2' INT; echo on; sleep 9)"
    with on_terminal("bash", "-c", f'"$RXE_RUN" bash -c "{command}; :" | cat') as (terminal, _):
        terminal.expect("screen\r\n")
        terminal.type("wx\x7ford\r")
        terminal.expect("word\r\non\r\n")
        terminal.type("\x03")
        terminal.expect("child")


def test_a_job_in_the_background_leaves_the_terminal_to_the_shell():
    with on_terminal("sh", "-i") as (terminal, _):
        terminal.type('"$RXE_RUN" sh -c \'echo $((6 * 7)); read -r word; echo "<$word>"\' &\r')
        terminal.expect("42")
        terminal.type("echo $((7 * 7)); fg\r")
        terminal.expect("49")
        terminal.type("mine\r")
        terminal.expect("<mine>")
