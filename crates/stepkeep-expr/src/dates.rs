//! Filters for dates. A date is text in the form of `now`: UTC, with milliseconds. So two dates compare as text does.

use jiff::civil::DateTime;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use minijinja::value::Kwargs;
use minijinja::{Environment, Error, Value};
use stepkeep_core::json;

use crate::language::invalid;

/// In bytes. No real format is longer, and each directive can print hundreds of characters.
const MAX_FORMAT: usize = 200;

/// A number from here on counts milliseconds, and a smaller one seconds. As seconds it would be the year 5138, and as
/// milliseconds it is 1973.
const FIRST_IN_MILLIS: f64 = 1e11;

pub(crate) fn add_to(language: &mut Environment<'static>) {
    language.add_filter("date", date);
    language.add_filter("date_add", date_add);
    language.add_filter("date_diff", date_diff);
    language.add_filter("date_format", date_format);
}

fn date(value: &Value, format: Option<&str>, options: Kwargs) -> Result<String, Error> {
    let zone = zone_in(&options)?;
    let Some(format) = format else { return canonical(read(value, &zone)?) };
    let text = value.to_string();
    let mismatch =
        |error: jiff::Error| invalid(format!("`{}` does not fit `{format}`: {error}", json::excerpt(&text, 60)));
    let parsed = BrokenDownTime::parse(checked(format)?, text.trim()).map_err(mismatch)?;
    let time = match parsed.iana_time_zone() {
        Some(_) => parsed.to_zoned_datetime().map(|zoned| zoned.timestamp()),
        None => parsed.to_timestamp().or_else(|_| zone.to_timestamp(parsed.to_datetime()?)),
    };
    canonical(time.map_err(mismatch)?)
}

/// Days, months and years are those of the zone's calendar.
fn date_add(value: &Value, amount: &Value, options: Kwargs) -> Result<String, Error> {
    let zone = zone_in(&options)?;
    let written = if amount.is_number() { format!("{amount}s") } else { amount.to_string() };
    let span: Span = written.trim().parse().map_err(|_| {
        invalid(format!(
            "`{}` is not an amount of time; write 90s, 5m, 2h, 3d, 1mo, 1y or -3d",
            json::excerpt(&written, 60)
        ))
    })?;
    let sum = read(value, &zone)?.to_zoned_datetime(zone).checked_add(span).map_err(|_| out_of_range())?;
    canonical(sum.timestamp())
}

/// In whole seconds.
fn date_diff(value: &Value, earlier: &Value, options: Kwargs) -> Result<i64, Error> {
    let zone = zone_in(&options)?;
    Ok(read(value, &zone)?.duration_since(read(earlier, &zone)?).as_secs())
}

fn date_format(value: &Value, format: &str, options: Kwargs) -> Result<String, Error> {
    let zone = zone_in(&options)?;
    let time = read(value, &zone)?.to_zoned_datetime(zone);
    strtime::format(checked(format)?, &time).map_err(|error| invalid(format!("`{format}` is not a format: {error}")))
}

fn zone_in(options: &Kwargs) -> Result<TimeZone, Error> {
    let name: Option<&str> = options.get("timezone")?;
    options.assert_all_used()?;
    name.map_or(Ok(TimeZone::UTC), |name| {
        TimeZone::get(name)
            .map_err(|_| invalid(format!("`{}` is not a time zone such as Europe/Paris", json::excerpt(name, 60))))
    })
}

/// `zone` is for a date that has no offset.
fn read(value: &Value, zone: &TimeZone) -> Result<Timestamp, Error> {
    if value.is_number() {
        return since_1970(f64::try_from(value.clone())?);
    }
    let written = value.to_string();
    let text = written.trim();
    if let Ok(time) = text.parse().or_else(|_| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text)) {
        return Ok(time);
    }
    if text.contains('[') && text.starts_with(|c: char| c.is_ascii_digit()) {
        let zoned = text.parse::<ZonedDateTime>().map_err(|error| invalid(json::excerpt(&error.to_string(), 200)))?;
        return Ok(zoned.timestamp());
    }
    if let Ok(civil) = text.parse::<DateTime>() {
        return zone.to_timestamp(civil).map_err(|_| out_of_range());
    }
    match text.parse::<f64>() {
        // Headers have seconds as text. A shorter number is more likely a date in a format of its own.
        Ok(number) if number >= 1e8 => since_1970(number),
        _ => Err(invalid(format!(
            "`{}` is not a date such as 2030-01-31 or 2030-01-31T09:00:00Z; give its format, as in `date(\"%d.%m.%Y\")`",
            json::excerpt(text, 60)
        ))),
    }
}

fn since_1970(number: f64) -> Result<Timestamp, Error> {
    if number.is_nan() {
        return Err(invalid("NaN is not a date".into()));
    }
    let millis = if number.abs() < FIRST_IN_MILLIS { number * 1000.0 } else { number };
    Timestamp::from_millisecond(millis.round() as i64).map_err(|_| out_of_range())
}

fn canonical(time: Timestamp) -> Result<String, Error> {
    let text = format!("{time:.3}");
    // A year before the first has a sign, and would not compare.
    if text.starts_with('-') { Err(out_of_range()) } else { Ok(text) }
}

fn checked(format: &str) -> Result<&str, Error> {
    if format.len() > MAX_FORMAT {
        return Err(invalid(format!("a date's format passes the limit of {MAX_FORMAT} bytes")));
    }
    Ok(format)
}

fn out_of_range() -> Error {
    invalid("the date is outside the years 0 to 9999, or in their last two days".into())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use stepkeep_core::Env;

    use crate::{Names, Template};

    fn value(expression: &str) -> Result<Value, String> {
        let template = Template::new(&format!("{{{{ {expression} }}}}"), &Env::default()).unwrap();
        template.value(&Names::default()).map(|value| Value::clone(&value)).map_err(|error| error.to_string())
    }

    #[test]
    fn dates_are_parsed_added_to_compared_and_formatted() {
        for (expression, expected) in [
            ("'2030-01-31T10:00:00+01:00' | date", json!("2030-01-31T09:00:00.000Z")),
            ("'Thu, 31 Jan 2030 09:00:00 GMT' | date", json!("2030-01-31T09:00:00.000Z")),
            ("[1896080400, 1896080400000] | map('date') | unique | list", json!(["2030-01-31T09:00:00.000Z"])),
            ("'31.01.2030' | date('%d.%m.%Y', timezone='Europe/Paris')", json!("2030-01-30T23:00:00.000Z")),
            ("'2030-01-31T09:00:00[Europe/Paris]' | date", json!("2030-01-31T08:00:00.000Z")),
            ("'2030-01-31 09:00 Europe/Paris' | date('%F %R %Q')", json!("2030-01-31T08:00:00.000Z")),
            ("'1896080400.250' | date", json!("2030-01-31T09:00:00.250Z")),
            ("'2030-01-31' | date_add('1mo')", json!("2030-02-28T00:00:00.000Z")),
            ("'2030-01-31' | date_add('-3d') | date_add(90)", json!("2030-01-28T00:01:30.000Z")),
            // The clocks go forward in that night.
            ("'2030-03-30T11:00:00Z' | date_add('1d', timezone='Europe/Paris')", json!("2030-03-31T10:00:00.000Z")),
            ("'2030-01-01T01:00:00+05:00' | date < '2029-12-31T23:00:00Z' | date", json!(true)),
            ("'2030-01-31' | date_diff('2030-02-01')", json!(-86_400)),
            (
                "'2030-01-31T23:30:00Z' | date_format('%a %-d %B, %H:%M', timezone='Asia/Tokyo')",
                json!("Fri 1 February, 08:30"),
            ),
        ] {
            assert_eq!(value(expression), Ok(expected), "{expression}");
        }
    }

    #[test]
    fn what_is_no_date_is_named() {
        for (expression, cause) in [
            ("'01/02/2030' | date", "give its format"),
            ("none | date", "not a date"),
            ("'nan' | float | date", "not a date"),
            ("'2030-02-30' | date('%F')", "does not fit"),
            ("'2030-01-31' | date_add('soon')", "not an amount of time"),
            ("'2030-01-31' | date_add('9000y')", "outside the years"),
            ("1e300 | date", "outside the years"),
            ("'2030-01-31' | date_format('%Y%')", "not a format"),
            ("'2030-01-31' | date(timezone='Paris')", "not a time zone"),
        ] {
            assert!(value(expression).unwrap_err().contains(cause), "{expression}");
        }
    }
}
