//! One line on standard error for each thing that an operator should know.

use std::io::{IsTerminal, Write};

use serde_json::{Value, json};
use stepkeep_core::Secrets;
use stepkeep_engine::{Clock, SystemClock};

#[derive(Clone)]
pub struct Log {
    secrets: Secrets,
    as_json: bool,
}

impl Log {
    /// It writes JSON, except to a terminal that has not asked for that.
    pub fn new(secrets: Secrets, wants_json: bool) -> Self {
        Self { secrets, as_json: wants_json || !std::io::stderr().is_terminal() }
    }

    pub fn info(&self, message: &str, fields: Value) {
        self.write("info", message, fields);
    }

    pub fn warn(&self, message: &str, fields: Value) {
        self.write("warn", message, fields);
    }

    pub(crate) fn error(&self, message: &str, fields: Value) {
        self.write("error", message, fields);
    }

    fn write(&self, level: &str, message: &str, fields: Value) {
        let (now, fields) = (SystemClock.now().to_string(), fields.as_object().into_iter().flatten());
        let mut line = if self.as_json {
            let mut line = json!({"time": now, "level": level, "message": message});
            fields.for_each(|(name, value)| line[name] = value.clone());
            line.to_string()
        } else {
            // As JSON, a value cannot command the terminal.
            format!(
                "{} {level:5} {message}{}",
                &now[11..19],
                fields.map(|(name, value)| format!(" {name}={value}")).collect::<String>()
            )
        };
        self.secrets.redact_text(&mut line);
        let _ = std::io::stderr().write_all((line + "\n").as_bytes());
    }
}
