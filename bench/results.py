"""A time counts only if the workload's result is right."""


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"the workload gave {found!r}, not {wanted!r}")
