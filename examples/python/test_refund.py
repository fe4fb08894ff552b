"""The refund flow under test, with no key, no disk and no waiting: `pytest test_refund.py`."""

from refund import look_up, pay, refund

from stepkeep.testing import Runtime, Script, call, replay


def clerk_script() -> Script:
    return Script(call(look_up, order="A-1042"), {"amount": "25.00", "reason": "Both mugs broke."})


def test_an_approved_refund_is_paid() -> None:
    with Runtime(model=clerk_script(), tools={pay: lambda order, amount: f"sent {amount}"}) as runtime:
        run = runtime.start(refund, {"order": "A-1042"})
        assert run.wait().gates[0].prompt == "Refund 25.00 for A-1042? Both mugs broke."
        run.approve()
        assert run.output() == "sent 25.00"
        replay(run.export(), refund)


def test_a_rejected_refund_is_not() -> None:
    with Runtime(model=clerk_script(), tools={pay: AssertionError("it must not pay")}) as runtime:
        run = runtime.start(refund, {"order": "A-1042"})
        run.wait()
        run.reject()
        assert run.output() == "No refund."
