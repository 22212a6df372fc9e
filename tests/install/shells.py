"""Asks real shells what they offer for a command line. bash and zsh only complete on a terminal."""

import os
import pty
import re
import select
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

Offers = list[set[str]]
PATIENCE_SECONDS = 60
PROMPT = "READY>"

# After a line, Ctrl-T inserts every offer, prints the line between marks and clears it.
BASH_SETUP = r"""
source "$SCRIPT"
bind '"\C-xi": insert-completions'
bind -x '"\C-xp": printf "<<%s>>\n" "$READLINE_LINE"; READLINE_LINE=; READLINE_POINT=0'
bind '"\C-t": "\C-xi\C-xp"'
"""
ZSH_SETUP = r"""
fpath=("${SCRIPT:h}" $fpath); autoload -U compinit; compinit -u -D; bindkey -e
zle -C all complete-word _generic
zstyle ':completion:all:*' completer _all_matches _complete
zstyle ':completion:all:*' insert true
zstyle ':completion:all:*' add-space true
show() { print -r -- "<<$BUFFER>>"; BUFFER= }; zle -N show
bindkey '^Xi' all; bindkey '^Xp' show; bindkey -s '^T' '^Xi^Xp'
"""


def read_until(terminal: int, pattern: str) -> re.Match[str]:
    seen = ""
    while not (match := re.search(pattern, seen)):
        if not select.select([terminal], [], [], PATIENCE_SECONDS)[0]:
            raise TimeoutError(f"the shell stopped after {seen!r}")
        seen += os.read(terminal, 65536).decode(errors="replace")
    return match


def environment(script: Path, folder: Path) -> dict[str, str]:
    home = str(folder.parent)
    return {"PATH": os.environ["PATH"], "HOME": home, "TERM": "dumb", "SCRIPT": str(script)}


def on_terminal(shell: list[str], setup: str, script: Path, folder: Path, lines: Iterable[str]) -> Offers:
    (folder.parent / "setup").write_text(f"{setup}\nPS1='{PROMPT}'\n")
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(folder)
        os.execvpe(shell[0], shell, environment(script, folder))
    try:
        os.write(terminal, b"source ../setup\n")
        read_until(terminal, PROMPT)
        offers = []
        for line in lines:
            os.write(terminal, f"{line}\x14".encode())
            completed = read_until(terminal, r"<<(.*)>>")[1]
            start = max(line.rfind(" "), line.rfind("=")) + 1
            offers.append(set(completed[start:].split()) - {line[start:]})
        return offers
    finally:
        os.close(terminal)
        os.waitpid(pid, 0)


def bash(script: Path, folder: Path, lines: Iterable[str]) -> Offers:
    return on_terminal(["bash", "--norc", "--noprofile"], BASH_SETUP, script, folder, lines)


def zsh(script: Path, folder: Path, lines: Iterable[str]) -> Offers:
    return on_terminal(["zsh", "-f"], ZSH_SETUP, script, folder, lines)


def fish(script: Path, folder: Path, lines: Iterable[str]) -> Offers:
    program = "source $SCRIPT; for line in $argv; complete -C $line; echo @; end"
    printed = subprocess.check_output(
        ["fish", "--no-config", "-c", program, *lines], cwd=folder, env=environment(script, folder), text=True
    )
    return [
        {row.split("\t")[0].split("=")[-1] for row in answer.splitlines()}
        for answer in printed.split("@\n")[:-1]
    ]


SHELLS: dict[str, Callable[[Path, Path, Iterable[str]], Offers]] = {
    "bash-completion/completions/packtool": bash,
    "zsh/*/_packtool": zsh,
    "fish/vendor_completions.d/packtool.fish": fish,
}
