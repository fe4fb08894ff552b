"""Dates in a flow's expressions. The binary's own time zone must not count."""

import json

import pytest

NINE = "2030-01-31T09:00:00.000Z"


def evaluate(project, expressions):
    """Each expression's value, or its error."""
    project.env["TZ"] = "Asia/Tokyo"
    steps = {
        f"s{at}": {"start": True, "value": "{{ " + expression + " }}", "on_error": "continue"}
        for at, expression in enumerate(expressions)
    }
    spec = {"steps": steps, "output": ["{{ steps." + name + " }}" for name in steps]}
    output = project.run("run", project.write("flow", "Flow", json.dumps(spec)))["output"]
    return dict(zip(expressions, output, strict=True))


CASES = {
    "parsed": {
        "'2030-01-31T10:00:00+01:00' | date": NINE,
        "'2030-01-31 09:00' | date": NINE,
        "'Thu, 31 Jan 2030 09:00:00 GMT' | date": NINE,
        "1896080400 | date": NINE,
        "1896080400000 | date": NINE,
        "'31.01.2030 10:00' | date('%d.%m.%Y %H:%M', timezone='Europe/Paris')": NINE,
        "'2030-01-31T09:00Z' | date(timezone='Europe/Paris')": NINE,
        "now | date == now": True,
    },
    "added to": {
        "'2030-01-31' | date_add('9h') | date_add('5m') | date_add('-300s')": NINE,
        "'2030-01-31' | date_add('1mo')": "2030-02-28T00:00:00.000Z",
        "'2028-02-29' | date_add('1y')": "2029-02-28T00:00:00.000Z",
        # The clocks go forward in that night.
        "'2030-03-30T11:00Z' | date_add('1d', timezone='Europe/Paris')": "2030-03-31T10:00:00.000Z",
        "'2030-03-30T11:00Z' | date_add('1d')": "2030-03-31T11:00:00.000Z",
    },
    "compared": {
        "'2030-01-01T01:00+05:00' | date < '2029-12-31T23:00Z' | date": True,
        "now | date_add('-3d') > now": False,
        "now | date_add('2h') | date_diff(now)": 7200,
        "'2030-03-31' | date_diff('2030-04-01', timezone='Europe/Paris')": -23 * 3600,
    },
    "formatted": {
        "'2030-01-31T23:30Z' | date_format('%-d %B %Y')": "31 January 2030",
        "'2030-01-31T23:30Z' | date_format('%a %F %R %z', timezone='Europe/Paris')": "Fri 2030-02-01 00:30 +0100",
    },
}


@pytest.mark.parametrize("what", CASES)
def test_dates_are(project, what):
    assert evaluate(project, CASES[what]) == CASES[what]


def test_a_format_is_not_ignored_for_a_number(project):
    """A tool's output of 20300131 reaches a step as a number."""
    [value] = evaluate(project, ["20300131 | date('%Y%m%d')"]).values()
    assert value == "2030-01-31T00:00:00.000Z"


def test_what_is_no_date_fails_its_step_and_is_named(project):
    causes = {
        "'01/02/2030' | date": "01/02/2030",
        "'2030-02-30' | date": "2030-02-30",
        "none | date": "not a date",
        "'31.01.2030' | date('%F')": "does not fit",
        "now | date_add('soon')": "soon",
        "now | date_add('9000y')": "outside the years",
        "now | date_diff([1])": "not a date",
        "now | date_format('%Y%')": "not a format",
        "now | date(timezone='Paris')": "Paris",
        "now | date(zone='UTC')": "zone",
    }
    for expression, result in evaluate(project, causes).items():
        assert result["error"]["kind"] == "expression"
        assert causes[expression] in result["error"]["message"].replace(expression, "")
