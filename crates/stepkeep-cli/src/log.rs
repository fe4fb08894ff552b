//! The log of `serve` and `worker`: one line on standard error for each of the runtime's `tracing` events.

use std::io::{IsTerminal, Write};

use serde_json::{Map, Value, json};
use stepkeep_core::Secrets;
use stepkeep_engine::{Clock, SystemClock};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber, span};

/// The log is JSON, unless standard error is a terminal and `--json` was not given.
pub(crate) fn start(secrets: Secrets, wants_json: bool) {
    let log = Log { secrets, as_json: wants_json || !std::io::stderr().is_terminal() };
    // This fails only if it has been called before.
    let _ = tracing::subscriber::set_global_default(log);
}

struct Log {
    secrets: Secrets,
    as_json: bool,
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        !metadata.is_span() && *metadata.level() <= Level::INFO && metadata.target().starts_with("stepkeep")
    }

    fn event(&self, event: &Event<'_>) {
        // A field with no value is null.
        let mut fields = Fields(event.fields().map(|field| (field.name().into(), Value::Null)).collect());
        event.record(&mut fields);
        let message = fields.0.shift_remove("message").unwrap_or_default();
        let (now, level) = (SystemClock.now().to_string(), event.metadata().level().as_str().to_lowercase());

        let mut line = if self.as_json {
            let mut line = json!({"time": now, "level": level, "message": message});
            for (name, value) in fields.0 {
                line[name] = value;
            }
            line.to_string()
        } else {
            // As JSON, a value cannot command the terminal.
            let fields: String = fields.0.iter().map(|(name, value)| format!(" {name}={value}")).collect();
            format!("{} {level:5} {}{fields}", &now[11..19], message.as_str().unwrap_or_default())
        };
        self.secrets.redact_text(&mut line);
        let _ = std::io::stderr().write_all((line + "\n").as_bytes());
    }

    // No span is enabled.

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.insert(field.name().into(), value.into());
    }
}
