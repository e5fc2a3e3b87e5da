import sys

from nodeagent.ledger import Ledger


def pairs_after(lines):
    """How many estimates and traffic counts a ledger holds, if Ctrl-C comes after so many lines of `settle`."""
    ledger, left, earlier = Ledger(None), iter(range(lines)), sys.gettrace()

    def trace(*_):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return trace

    ledger.sent += None, b"x"
    sys.settrace(trace)
    try:
        ledger.settle(1, 2.0)
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(earlier)
    outcome = ledger.outcome(1, "interrupted", 1)
    return len(outcome.estimates) / 16, len(outcome.traffic) / 16


def test_an_interruption_at_any_line_leaves_whole_pairs():
    assert {pairs_after(lines) for lines in range(50)} == {(0, 0), (1, 0), (1, 1)}
