//! `triggers`: what starts a run under a server.

use std::sync::Arc;
use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use serde_json::json;
use stepkeep_core::{Data, Status, Timestamp};
use stepkeep_expr::{Condition, Pattern, Template, expand};

use crate::in_scope::DELIVERY;
use crate::reader::Reader;
use crate::unit::Unit;
use crate::yaml::Node;

/// The fields that each kind of trigger takes.
const KINDS: [(&str, &[&str]); 4] = [
    ("cron", &["timezone", "input", "overlap"]),
    ("every", &["input", "overlap"]),
    ("after", &["status"]),
    ("webhook", &["secret", "events", "if", "id", "signal", "input"]),
];

#[derive(Clone)]
pub enum Trigger {
    Clock { schedule: Schedule, input: Data, overlap: bool },
    After { flow: String, status: Status },
    Webhook(Arc<Webhook>),
}

#[derive(Clone)]
pub enum Schedule {
    Cron(Box<Cron>, TimeZone),
    Every(Duration),
}

#[derive(Clone)]
pub struct Webhook {
    pub name: String,
    /// Or why there is none.
    pub secret: Result<String, String>,
    /// With none, any event fires it.
    pub events: Vec<String>,
    pub when: Option<Condition>,
    /// In place of the body.
    pub input: Option<Pattern>,
    pub id: Option<Template>,
    pub signal: Option<Template>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadTrigger {
    #[error("expected a time zone such as Europe/Paris")]
    TimeZone,
    #[error("{0}; {CRON_HELP}")]
    Cron(String),
    #[error("expected a time that comes")]
    NeverFires,
    #[error("expected an interval of a second or more")]
    Interval,
    #[error("expected a name of letters, digits, `-` and `_`")]
    WebhookName,
}

const CRON_HELP: &str = "write minute, hour, day, month and weekday, as in \"0 9 * * MON-FRI\"";

impl Webhook {
    /// It starts a run for every request.
    pub fn new(name: String, secret: Result<String, String>) -> Result<Self, BadTrigger> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(BadTrigger::WebhookName);
        }
        let secret = secret
            .and_then(|secret| if secret.trim().is_empty() { Err("its secret is empty".into()) } else { Ok(secret) });
        Ok(Self { name, secret, events: Vec::new(), when: None, input: None, id: None, signal: None })
    }
}

impl Schedule {
    /// With no zone, in UTC.
    pub fn cron(pattern: &str, zone: Option<&str>) -> Result<Self, BadTrigger> {
        let zone = match zone {
            Some(name) => TimeZone::get(name).map_err(|_| BadTrigger::TimeZone)?,
            None => TimeZone::UTC,
        };
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let cron = parser.parse(pattern).map_err(|fault| BadTrigger::Cron(fault.to_string()))?;
        let schedule = Self::Cron(Box::new(cron), zone);
        if schedule.after(Timestamp::default()).is_some() { Ok(schedule) } else { Err(BadTrigger::NeverFires) }
    }

    pub fn every(interval: Duration) -> Result<Self, BadTrigger> {
        if interval < Duration::from_secs(1) { Err(BadTrigger::Interval) } else { Ok(Self::Every(interval)) }
    }

    /// The first tick after `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(interval) => Some(time.plus(*interval)),
            Self::Cron(cron, zone) => {
                let from = jiff::Timestamp::from_second(time.millis() / 1000).ok()?.to_zoned_datetime(zone.clone());
                Some(Timestamp::from_millis(cron.find_next_occurrence(&from, false).ok()?.timestamp().as_millisecond()))
            }
        }
    }

    /// Where to count on from, when `tick` is dealt with at `now`. The ticks between are dropped.
    pub fn caught_up(&self, tick: Timestamp, now: Timestamp) -> Timestamp {
        match self {
            Self::Every(interval) => {
                now.minus(Duration::from_millis((now.since(tick).as_millis() % interval.as_millis()) as u64))
            }
            Self::Cron(..) => now,
        }
    }
}

impl Trigger {
    /// Stores keep a trigger's mark under the digest of this, so it must never change.
    pub fn identity(&self) -> serde_json::Value {
        match self {
            Self::Clock { schedule: Schedule::Every(interval), input, .. } => {
                json!(["every", interval.as_millis() as u64, input])
            }
            Self::Clock { schedule: Schedule::Cron(cron, zone), input, .. } => {
                json!(["cron", cron.as_str(), zone.iana_name(), input])
            }
            Self::After { flow, status } => json!(["after", flow, status.name()]),
            Self::Webhook(hook) => json!(["webhook", hook.name]),
        }
    }

    /// In words. It holds no secret.
    pub fn describe(&self) -> String {
        match self {
            Self::Clock { schedule: Schedule::Every(interval), .. } => format!("every {}s", interval.as_secs_f64()),
            Self::Clock { schedule: Schedule::Cron(cron, zone), .. } => {
                format!("cron {} in {}", cron.as_str(), zone.iana_name().unwrap_or("UTC"))
            }
            Self::After { flow, status } => format!("after {flow} is {}", status.name()),
            Self::Webhook(hook) => match &hook.secret {
                Ok(_) => format!("webhook {}", hook.name),
                Err(why) => format!("webhook {}, which is off: {why}", hook.name),
            },
        }
    }
}

impl Reader<'_> {
    pub(crate) fn triggers(&mut self, spec: &Node, unit: &Unit) -> Vec<Trigger> {
        let written = spec.get("triggers");
        // Other runtimes give the field forms of their own.
        if let Some(foreign) = written.filter(|node| node.is_map()) {
            self.error_if_strict(&foreign.span, "`triggers` is not a list, so none of them fires")
                .help("write `- {every: 1h}`, and so on");
            return Vec::new();
        }
        self.list(written).iter().filter_map(|node| self.trigger(node, unit)).collect()
    }

    fn trigger(&mut self, node: &Node, unit: &Unit) -> Option<Trigger> {
        let Some(entry) = self.one_of(node, &KINDS.map(|(kind, _)| kind), "a trigger") else {
            self.error_if_strict(
                &node.span,
                "this trigger has none of `cron`, `every`, `after` and `webhook`, so it never fires",
            );
            return None;
        };
        let (kind, value) = (&*entry.name, &entry.value);
        let own = KINDS.iter().find(|(name, _)| *name == kind)?.1;
        let is_foreign = |field: &str| !own.contains(&field) && KINDS.iter().any(|(_, fields)| fields.contains(&field));
        for stray in node.entries().iter().filter(|field| is_foreign(&field.name)) {
            self.error(&stray.span, format!("`{}` has no effect on a trigger with `{kind}`", stray.name));
        }
        let schedule = match kind {
            "webhook" => return self.webhook(node, value),
            "after" => {
                let status =
                    node.get("status").and_then(|status| self.choice(status, &["completed", "failed", "cancelled"]));
                let flow = self.text(value)?;
                let status = status.and_then(Status::from_name).unwrap_or(Status::Completed);
                if flow == unit.flow.name() {
                    self.error(&value.span, "a flow that runs after itself would never stop; use `every`");
                }
                return Some(Trigger::After { flow, status });
            }
            "cron" => self.cron(value, node.get("timezone"))?,
            _ => {
                let interval = self.duration(value)?;
                self.checked(value, Schedule::every(interval))?
            }
        };

        let input = Arc::new(node.get("input").map_or_else(|| json!({}), |input| self.json(input)));
        if let Err(fault) = unit.accept(input.clone()) {
            self.error(
                &node.get("input").unwrap_or(node).span,
                format!("this trigger's input does not fit the flow: {fault}"),
            );
        }
        let overlap = node.get("overlap").and_then(|flag| self.flag(flag)).unwrap_or(false);
        Some(Trigger::Clock { schedule, input, overlap })
    }

    fn cron(&mut self, node: &Node, zone: Option<&Node>) -> Option<Schedule> {
        let zone_name = match zone {
            Some(zone) => Some(self.text(zone)?),
            None => None,
        };
        match (Schedule::cron(&self.text(node)?, zone_name.as_deref()), zone) {
            (Err(BadTrigger::TimeZone), Some(zone)) => self.checked(zone, Err(BadTrigger::TimeZone)),
            (schedule, _) => self.checked(node, schedule),
        }
    }

    fn checked<T>(&mut self, node: &Node, made: Result<T, BadTrigger>) -> Option<T> {
        match made {
            Ok(made) => Some(made),
            Err(BadTrigger::Cron(fault)) => {
                self.error(&node.span, fault).help(CRON_HELP);
                None
            }
            Err(fault) => self.expected(node, fault.to_string().trim_start_matches("expected ")),
        }
    }

    /// Only a server needs the secret, so its variable is not among those that a run needs.
    fn webhook(&mut self, node: &Node, name: &Node) -> Option<Trigger> {
        let secret = self.required(node, "secret").and_then(|secret| self.written(secret))?;
        self.note_credentials("secret", secret);
        if stepkeep_expr::variables(secret).next().is_none() {
            self.warn(&node.span, "this secret is written out, so it is stored with each run")
                .help("write it as ${HOOK_SECRET}");
        }
        let secret = expand(secret, &self.loader.host.env).map_err(|unset| unset.to_string());
        let mut template = |field| node.get(field).and_then(|template| self.template(template, DELIVERY));
        let (id, signal) = (template("id"), template("signal"));
        if let (Some(signal), None) = (node.entry("signal"), node.entry("id")) {
            self.error(&signal.span, "`signal` needs `id`, to name the run that it goes to");
        }
        let written_name = self.text(name)?;
        let when = node.get("if").and_then(|when| self.condition(when, DELIVERY));
        let input = node.get("input").map(|input| self.pattern(input, DELIVERY));
        let events = self.plain_names(node.get("events"));
        let webhook = self.checked(name, Webhook::new(written_name, secret))?;
        Some(Trigger::Webhook(Arc::new(Webhook { events, when, input, id, signal, ..webhook })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(cron: &str, from: &str) -> Vec<String> {
        let schedule = Schedule::cron(cron, Some("Europe/Paris")).unwrap();
        let ticks = std::iter::successors(from.parse().ok(), |time| schedule.after(*time));
        ticks.skip(1).take(3).map(|time| time.to_string()[5..16].to_owned()).collect()
    }

    #[test]
    fn a_daily_tick_comes_once_on_the_days_that_the_clocks_change() {
        assert_eq!(ticks("30 2 * * *", "2027-03-27T00:00:00Z"), ["03-27T01:30", "03-28T01:00", "03-29T00:30"]);
        assert_eq!(ticks("30 2 * * *", "2027-10-30T00:00:00Z"), ["10-30T00:30", "10-31T00:30", "11-01T01:30"]);
    }

    #[test]
    fn so_does_each_of_a_list_of_times_and_an_hourly_one_comes_every_hour() {
        assert_eq!(ticks("30 2,14 * * *", "2027-03-28T00:00:00Z"), ["03-28T01:00", "03-28T12:30", "03-29T00:30"]);
        assert_eq!(ticks("30 2,14 * * *", "2027-10-31T00:00:00Z"), ["10-31T00:30", "10-31T13:30", "11-01T01:30"]);
        assert_eq!(ticks("30 * * * *", "2027-10-31T00:00:00Z"), ["10-31T00:30", "10-31T01:30", "10-31T02:30"]);
    }

    #[test]
    fn a_step_may_follow_a_single_number() {
        assert_eq!(ticks("0/5 * * * *", "2027-01-01T00:00:00Z"), ["01-01T00:05", "01-01T00:10", "01-01T00:15"]);
    }

    #[test]
    fn an_interval_keeps_its_beat_across_missed_ticks() {
        let (schedule, at) = (Schedule::Every(Duration::from_secs(10)), Timestamp::from_millis);
        assert_eq!(schedule.after(schedule.caught_up(at(1000), at(35_500))), Some(at(41_000)));
    }
}
