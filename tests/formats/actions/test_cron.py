import pytest

from labelcheck.formats.actions.cron import timing

HOUR, DAY = 3600, 86_400
YEAR = 365.25 * DAY


@pytest.mark.parametrize(
    ("cron", "first", "every"),
    [
        ("30 2 * * *", 2.5 * HOUR, DAY),
        ("*/15 * * * *", 0, 900),
        ("20/15 * * * *", 1200, 1200),
        ("*/120 * * * *", 0, HOUR),
        ("0 4-10/3,22 * * *", 4 * HOUR, 6 * HOUR),
        ("0 0 * * Mon-FRI", 0, 7 * DAY / 5),
        ("0 0 * * 0,7,sun", 0, 7 * DAY),
        ("0 0 * * 5-7", 0, 7 * DAY / 3),
        ("0 0 * * */2", 0, 7 * DAY / 4),
        ("0 0 1 * *", 0, YEAR / 12),
        ("0 0 31 * *", 0, YEAR / 7),
        ("0 0 1 JAN-DEC/3 *", 0, YEAR / 4),
        ("0 0 29 feb *", 0, 4 * YEAR),
        ("0 3 1 * 1", 3 * HOUR, YEAR / (12 + 353.25 / 7)),
        ("0 0 1-31 * 1", 0, DAY),
        ("0 0 1 * 0-6", 0, DAY),
        ("0 0 31 apr mon", 0, YEAR * 7 / 30),
    ],
)
def test_the_first_time_and_the_mean_interval(cron, first, every):
    assert timing(cron) == (first, round(every))


@pytest.mark.parametrize(
    "cron",
    [
        "0 0 31 2 *",
        "60 0 * * *",
        "0 0 0 * *",
        "0 0 * mon *",
        "0 5-2 * * *",
        "0 1,x * * *",
        "*/0 * * * *",
        "0 0 * * * *",
        "@daily",
    ],
)
def test_a_schedule_that_never_runs(cron):
    assert timing(cron) is None
