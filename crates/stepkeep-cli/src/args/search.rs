//! The options that choose among runs.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use stepkeep_core::{Status, Timestamp, parse_duration, parse_label};
use stepkeep_engine::{Clock, SystemClock};

#[derive(clap::Args)]
pub(crate) struct Runs {
    /// Words that begin those of the id, flow, user, topic, labels or input
    pub(crate) words: Vec<String>,
    /// Only those with this status
    #[arg(long, value_parser = status())]
    pub(crate) status: Option<Status>,
    /// Only the forks of this run
    #[arg(long, value_name = "ID")]
    pub(crate) forked_from: Option<String>,
    /// Only those with this label
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = parse_label)]
    pub(crate) labels: Vec<(String, String)>,
    #[command(flatten)]
    pub(crate) filter: RunFilter,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<usize>,
}

#[derive(clap::Args)]
pub(crate) struct RunFilter {
    /// Only this flow's
    #[arg(long, value_name = "NAME")]
    pub(crate) flow: Option<String>,
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<String>,
    /// From this time on: a date in UTC, a time, or how long ago, as in 7d
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub(crate) since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub(crate) until: Option<Timestamp>,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    match parse_duration(text) {
        Ok(ago) => Ok(SystemClock.now().minus(ago)),
        Err(_) => Timestamp::parse_time_or_date(text).or(Err("write it as in 7d, 2030-01-31 or 2030-01-31T09:00:00Z")),
    }
}

fn status() -> impl TypedValueParser<Value = Status> {
    PossibleValuesParser::new(Status::ALL.map(Status::name))
        .try_map(|name| Status::from_name(&name).ok_or("not a status"))
}
