//! Tool calls for a model that was never trained on them.
//!
//! It is shown a few worked tasks in a compact syntax, `read_file("notes.txt")`, and a grammar lets
//! it write nothing but a well-formed call or an answer.

use serde_json::{Value, json};
use stepkeep_core::json;
use stepkeep_llm::{Message, ModelReply, Request, ToolCall, ToolSpec};

/// A role, and what it says.
pub(crate) type Line = (&'static str, String);

const ANSWER: &str = "Answer:";

const EXAMPLES: &[(&str, &str)] = &[
    (
        "user",
        "Tools:\nget_weather(city): Gives the weather.\nsend_mail(to, text): Sends a mail.\n\nTask: Is it raining in Oslo?",
    ),
    ("assistant", "get_weather(\"Oslo\")"),
    ("user", "Result:\nOslo: 7 degrees, dry, windy\n\nTask: Is it raining in Oslo?"),
    ("assistant", "Answer: No, it is dry in Oslo."),
    (
        "user",
        "Tools:\nopen_page(name): Opens a page.\nbook_room(room, hours): Books a room.\n\nTask: Book the room Atlas for 2 hours.",
    ),
    ("assistant", "book_room(\"Atlas\", 2)"),
    ("user", "Result:\nBooked, ticket 58\n\nTask: Book the room Atlas for 2 hours."),
    ("assistant", "Answer: I booked Atlas for 2 hours. The ticket is 58."),
];

pub(crate) struct Prompt<'a> {
    request: &'a Request,
}

impl<'a> Prompt<'a> {
    pub(crate) fn new(request: &'a Request) -> Self {
        Self { request }
    }

    fn has_tools(&self) -> bool {
        !self.request.tools.is_empty()
    }

    pub(crate) fn lines(&self) -> Vec<Line> {
        let mut lines = vec![("system", self.request.system.trim().to_owned())];
        if self.has_tools() {
            lines.extend(EXAMPLES.iter().map(|(role, text)| (*role, (*text).to_owned())));
        }
        let signature = |tool: &ToolSpec| {
            let names: Vec<_> = parameters(tool).into_iter().map(|(name, _)| name).collect();
            format!("{}({}): {}\n", tool.name, names.join(", "), json::excerpt(&tool.description, 200))
        };
        let tools: String = self.request.tools.iter().map(signature).collect();
        let mut task = "";
        for message in &self.request.messages {
            lines.push(match &**message {
                Message::User { text, .. } if self.has_tools() => {
                    task = text;
                    ("user", format!("Tools:\n{tools}\nTask: {text}"))
                }
                Message::User { text, .. } => ("user", text.clone()),
                Message::Assistant(reply) if !reply.calls.is_empty() => {
                    ("assistant", reply.calls.iter().map(write_call).collect::<Vec<_>>().join("\n"))
                }
                Message::Assistant(reply) if self.has_tools() => ("assistant", format!("{ANSWER} {}", reply.text)),
                Message::Assistant(reply) => ("assistant", reply.text.clone()),
                Message::Tool { results } => {
                    let results: Vec<_> = results.iter().map(|result| result.marked().trim().to_owned()).collect();
                    ("user", format!("Result:\n{}\n\nTask: {task}", results.join("\n")))
                }
            });
        }
        lines
    }

    /// In Lark. Without `exact`, any JSON stands in for each schema.
    pub(crate) fn grammar(&self, exact: bool) -> String {
        let value = |schema: &Value| {
            let mut schema = if exact && schema.is_object() { closed(schema) } else { json!({}) };
            schema["x-guidance"] =
                json!({"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": ", "lenient": true});
            format!("%json {schema}")
        };
        let mut rules =
            vec![format!("answer: {}", self.request.schema.as_deref().map_or(r"/(?s:\S.*)/".into(), value))];
        if !self.has_tools() {
            return format!("start: answer\n{}", rules.join("\n"));
        }
        let mut choices = vec![format!("\"{ANSWER} \" answer")];
        for (number, tool) in self.request.tools.iter().enumerate() {
            let mut arguments = Vec::new();
            for (position, (_, schema)) in parameters(tool).into_iter().enumerate() {
                arguments.push(format!("argument_{number}_{position}"));
                rules.push(format!("argument_{number}_{position}: {}", value(schema)));
            }
            choices.push(format!("{} {} \")\"", Value::from(format!("{}(", tool.name)), arguments.join(" \", \" ")));
        }
        format!("start: {}\n{}", choices.join(" | "), rules.join("\n"))
    }

    /// The part of what has been written that is meant for the user.
    pub(crate) fn answer_in<'t>(&self, written: &'t str) -> Option<&'t str> {
        if self.has_tools() { written.strip_prefix(ANSWER).map(str::trim_start) } else { Some(written) }
    }

    pub(crate) fn reply(&self, written: &str, cut: bool) -> ModelReply {
        if let Some(answer) = self.answer_in(written) {
            return ModelReply { text: answer.trim_end().into(), cut, ..ModelReply::default() };
        }
        let (name, rest) = written.split_once('(').unwrap_or((written, ""));
        let values = rest.strip_suffix(')').and_then(|values| json::parse(&format!("[{values}]")).ok());
        let arguments = match (self.request.tools.iter().find(|tool| tool.name == name), values) {
            (Some(tool), Some(Value::Array(values))) => {
                parameters(tool).into_iter().map(|(name, _)| name).zip(values).collect::<Value>().to_string()
            }
            _ => rest.into(),
        };
        ModelReply {
            calls: vec![ToolCall { id: String::new(), name: name.into(), arguments }],
            cut,
            ..ModelReply::default()
        }
    }
}

/// In the syntax of the examples.
fn write_call(call: &ToolCall) -> String {
    let arguments = call.echoed();
    let values: Vec<_> = arguments.as_object().into_iter().flatten().map(|(_, value)| value.to_string()).collect();
    format!("{}({})", call.name, values.join(", "))
}

/// The required parameters, in order. A tool with none gets its first.
fn parameters(tool: &ToolSpec) -> Vec<(&str, &Value)> {
    let properties = &tool.parameters["properties"];
    let required = tool.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut names: Vec<_> = required.collect();
    if names.is_empty() {
        names.extend(properties.as_object().and_then(|all| all.keys().next()).map(String::as_str));
    }
    names.into_iter().map(|name| (name, &properties[name])).collect()
}

/// The schema with no additional properties allowed. Left free to add fields, a small model never stops adding them.
fn closed(schema: &Value) -> Value {
    let mut schema = schema.clone();
    let required: Vec<_> = schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|name| Some(name.as_str()?.to_owned()))
        .collect();
    let Some(fields) = schema.as_object_mut() else { return schema };
    if let Some(items) = fields.get_mut("items") {
        *items = closed(items);
    }
    let mut properties = fields.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    properties.values_mut().for_each(|property| *property = closed(property));
    for name in required {
        properties.entry(name).or_insert(json!({}));
    }
    if !properties.is_empty() {
        fields.entry("type").or_insert("object".into());
        fields.entry("additionalProperties").or_insert(false.into());
        fields.insert("properties".into(), properties.into());
    }
    schema
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use llguidance::api::TopLevelGrammar;
    use llguidance::toktrie::ApproximateTokEnv;
    use llguidance::{Matcher, ParserFactory};

    use super::*;

    #[test]
    fn the_grammar_takes_only_calls_that_fit_and_they_read_back_by_name() {
        let properties = json!({"note": {"type": "string"}, "to": {"type": "string"}, "sum": {"type": "integer"}});
        let parameters = Arc::new(json!({"properties": properties, "required": ["to", "sum"]}));
        let request = Request {
            tools: vec![ToolSpec { name: "pay".into(), description: String::new(), parameters }],
            ..Request::default()
        };
        let prompt = Prompt::new(&request);
        let grammars = ParserFactory::new_simple(&ApproximateTokEnv::single_byte_env()).unwrap();
        let takes = |text: &str| {
            let mut matcher = Matcher::new(grammars.create_parser(TopLevelGrammar::from_lark(prompt.grammar(true))));
            let tokens: Vec<_> = text.bytes().map(u32::from).collect();
            matcher.validate_tokens(&tokens).unwrap() == tokens.len()
        };
        assert!(takes("pay(\"a), b\", 5)") && takes("Answer: no\nneed"));
        assert!(!takes("pay(\"a\", \"5\")") && !takes("pay(\"a\")") && !takes("steal()"));
        assert_eq!(prompt.reply("pay(\"a), b\", 5)", false).calls[0].parsed(), Ok(json!({"to": "a), b", "sum": 5})));
    }
}
