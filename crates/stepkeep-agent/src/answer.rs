//! Reading a model's final answer: whether it is one at all, and as JSON that fits a schema.

use std::fmt;

use serde_json::Value;
use stepkeep_core::json;
use stepkeep_schema::Schema;

use crate::Tool;

/// What the chat templates of open models put before a call, and servers leave in the text if they cannot parse it.
const CALL_MARKERS: [&str; 7] =
    ["<tool_call>", "<function=", "<function_call>", "<invoke name=", "[TOOL_CALLS]", "<|python_tag|>", "<｜tool▁call"];

/// A reply that ends the task, though the model cannot have meant it to.
#[derive(Debug, PartialEq)]
pub(crate) enum NonAnswer<'a> {
    Empty,
    /// A call that is written as text. It is never made, since the model may have been quoting it.
    CallAsText {
        tool: &'a str,
    },
}

impl<'a> NonAnswer<'a> {
    pub(crate) fn in_answer(text: &str, tools: &'a [Tool]) -> Option<Self> {
        let text = text.trim();
        if text.is_empty() {
            return Some(Self::Empty);
        }
        let tool = match CALL_MARKERS.iter().find_map(|marker| text.split_once(marker)) {
            Some((_, call)) => {
                let mut words = call.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
                words.find_map(|word| tools.iter().find(|tool| tool.name == word))
            }
            None => name_in_call(text).and_then(|name| tools.iter().find(|tool| tool.name == name)),
        };
        tool.map(|tool| Self::CallAsText { tool: &tool.name })
    }

    pub(crate) fn to_model(&self) -> String {
        match self {
            Self::Empty => "Your answer was empty. Go on with the task, or give your answer now.".into(),
            Self::CallAsText { tool } => format!(
                "You wrote a call of `{tool}` as text, so it was not made. Make it as a tool call, or answer without it."
            ),
        }
    }
}

impl fmt::Display for NonAnswer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => write!(f, "gave an empty answer, though it was asked again"),
            Self::CallAsText { tool } => write!(
                f,
                "wrote a call of `{tool}` as text, and it was not made; check that the model's server parses tool calls"
            ),
        }
    }
}

/// The tool's name, if the answer is nothing but a call in JSON.
fn name_in_call(text: &str) -> Option<String> {
    let value = json::parse(if text.starts_with("```") { fenced(text)? } else { text }).ok()?;
    let first = value.get(0).unwrap_or(&value);
    let call = first.get("function").unwrap_or(first);
    let has_arguments = ["arguments", "parameters", "args", "input"].iter().any(|field| call.get(field).is_some());
    if has_arguments { call["name"].as_str().or(call["tool"].as_str()).map(String::from) } else { None }
}

/// The answer as a value that fits the schema. The error says what is wrong, in words for the model.
pub(crate) fn checked(text: &str, schema: &Schema) -> Result<Value, String> {
    let value = json::parse(text).or_else(|error| fenced(text).map_or(Err(error), json::parse));
    let bare = Value::from(text.trim());
    match value {
        Ok(value) => schema.check(&value).map(|()| value).map_err(|fault| fault.to_string()),
        // Asked for a string, models often leave the quotes off.
        Err(_)
            if (schema.source()["type"] == "string" || schema.source()["enum"].is_array())
                && schema.check(&bare).is_ok() =>
        {
            Ok(bare)
        }
        Err(error) => Err(format!("it is not valid JSON ({error})")),
    }
}

fn fenced(text: &str) -> Option<&str> {
    let (inside, _) = text.split_once("```")?.1.rsplit_once("```")?;
    Some(inside.strip_prefix("json").or(inside.strip_prefix("JSON")).unwrap_or(inside))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_call_of_one_of_the_agents_tools_is_no_answer() {
        let tools = [Tool::new("look", crate::Unbound)];
        for text in [
            r#"{"name": "look", "arguments": {}}"#,
            "```json\n[{\"function\": {\"name\": \"look\", \"parameters\": {}}}]\n```",
            "I will see.\n<tool_call>\n<function=look>",
            "[TOOL_CALLS]look[ARGS]{}",
        ] {
            assert_eq!(NonAnswer::in_answer(text, &tools), Some(NonAnswer::CallAsText { tool: "look" }), "{text}");
        }
        for text in [
            r#"{"name": "look"}"#,
            r#"{"name": "pay", "arguments": {}}"#,
            "I had a look.",
            "Write <tool_call>.",
            "<function=look_up>",
        ] {
            assert_eq!(NonAnswer::in_answer(text, &tools), None, "{text}");
        }
    }

    #[test]
    fn fences_and_the_words_around_them_are_dropped() {
        let schema = Schema::new(json!({"type": "object", "required": ["a"]})).unwrap();
        for text in ["{\"a\": \"```\"}", "Sure:\n```json\n{\"a\": \"```\"}\n```\nDone.", "```{\"a\": \"```\"}```"] {
            assert_eq!(checked(text, &schema), Ok(json!({"a": "```"})), "{text}");
        }
        assert!(checked("{}", &schema).unwrap_err().contains("required"));
        assert!(checked("a: 1", &schema).unwrap_err().contains("not valid JSON"));
        assert_eq!(checked(" spam\n", &Schema::new(json!({"enum": ["spam"]})).unwrap()), Ok(json!("spam")));
    }
}
