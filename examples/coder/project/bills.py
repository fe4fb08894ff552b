"""Splits bills. Every amount is in cents."""


def with_tip(total: int, percent: int) -> int:
    """The tip is rounded to the nearest cent, and half a cent up."""
    return total + (total * percent + 50) // 100


def split(total: int, people: int) -> list[int]:
    if people < 1:
        raise ValueError("a bill needs someone to pay it")
    return [total // people] * people
