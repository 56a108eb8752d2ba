"""Waiting for something that happens in another process."""

import time


def wait_for(condition, what="the condition", timeout=60, step=0.05):
    """Poll until condition() is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {timeout} s waiting for {what}"
        time.sleep(step)
    return value
