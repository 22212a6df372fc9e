"""Runs a function in a copy of this process, which may abort or change global state."""

import faulthandler
import os
import pickle
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")
TIME_LIMIT_SECONDS = 600


def call(function: Callable[[], Result]) -> Result:
    """Raises RuntimeError, with the end of what the child printed, if it does not return."""
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as log, warnings.catch_warnings():
        # The child uses none of the locks that pytest's other threads may hold.
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        child = os.fork()
        if child == 0:
            try:
                faulthandler.disable()
                signal.alarm(TIME_LIMIT_SECONDS)
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                sys.stdout = sys.stderr = os.fdopen(log.fileno(), "w", buffering=1, closefd=False)
                pickle.dump(function(), answer)
                answer.flush()
                os._exit(0)
            except BaseException:
                traceback.print_exc(limit=-1)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != 0:
            log.seek(0)
            ending = signal.Signals(-status).name if status < 0 else "failed"
            last_lines = log.read().decode(errors="replace").splitlines()[-12:]
            raise RuntimeError("\n".join([f"{ending}:", *last_lines]))
        answer.seek(0)
        result: Result = pickle.load(answer)
    return result
