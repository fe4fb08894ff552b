//! What a server's tool gives: text for a model, and perhaps structured content for a step.

use serde_json::Value;
use stepkeep_core::{Attachment, Failure, json};

use crate::failure;

pub struct McpResult {
    /// One for each block of content.
    texts: Vec<String>,
    structured: Option<Value>,
    /// Its images and PDFs as inline attachments, each with the position of its block.
    media: Vec<(usize, Value)>,
}

impl McpResult {
    pub(super) fn read(result: &Value) -> Result<Self, Failure> {
        let texts = result["content"].as_array().into_iter().flatten().map(|block| {
            let text = block["text"].as_str().or(block["resource"]["text"].as_str()).or(block["uri"].as_str());
            text.map_or_else(
                || format!("[{} content is left out]", block["type"].as_str().unwrap_or("other")),
                String::from,
            )
        });
        let structured = result.get("structuredContent").filter(|content| !content.is_null()).cloned();
        let blocks = result["content"].as_array().into_iter().flatten().enumerate();
        let media = blocks.filter_map(|(at, block)| Some((at, as_attachment(block)?))).collect();
        let read = Self { texts: texts.collect(), structured, media };
        if result["isError"] == true { Err(failure(read.for_model())) } else { Ok(read) }
    }

    pub fn is_only_media(&self) -> bool {
        self.structured.is_none() && self.media.len() == self.texts.len()
    }

    /// Its images and PDFs, of which its text then says nothing.
    pub fn take_media(&mut self) -> Vec<Value> {
        for (at, _) in self.media.iter().rev() {
            self.texts.remove(*at);
        }
        self.media.drain(..).map(|(_, attachment)| attachment).collect()
    }

    /// Its text, or its structured content if it has no text.
    pub fn text(&self) -> String {
        match (self.texts.join("\n"), &self.structured) {
            (text, Some(structured)) if text.is_empty() => structured.to_string(),
            (text, _) => text,
        }
    }

    /// Its text, and its structured content too where the text is only a summary of that.
    pub fn for_model(&self) -> String {
        match self.value() {
            Some(value) if !self.texts.is_empty() && !self.is_in_text(value) => format!("{}\n{value}", self.text()),
            _ => self.text(),
        }
    }

    /// Its structured content, without the lone `result` that SDKs put round other values than objects.
    pub fn value(&self) -> Option<&Value> {
        let content = self.structured.as_ref()?;
        let is_wrapper = content.as_object().is_some_and(|fields| fields.len() == 1);
        Some(content.get("result").filter(|inner| is_wrapper && !inner.is_object()).unwrap_or(content))
    }

    fn is_in_text(&self, value: &Value) -> bool {
        let says =
            |text: &String, value: &Value| value == text || json::parse(text).is_ok_and(|parsed| parsed == *value);
        let only_field = value.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
        let says_all =
            |text| says(text, value) || self.structured.iter().chain(only_field).any(|other| says(text, other));
        // The Python SDK gives each item of a list a block of its own.
        let lists_it = value.as_array().is_some_and(|items| {
            items.len() == self.texts.len() && self.texts.iter().zip(items).all(|(text, item)| says(text, item))
        });
        lists_it || self.texts.iter().any(says_all)
    }
}

fn as_attachment(block: &Value) -> Option<Value> {
    let resource = &block["resource"];
    let (base64, media_type) = match block["type"].as_str()? {
        "image" => (block["data"].as_str()?, block["mimeType"].as_str()?),
        _ => (resource["blob"].as_str()?, resource["mimeType"].as_str()?),
    };
    let name = resource["uri"].as_str().and_then(|uri| uri.rsplit('/').next()).unwrap_or("image");
    let is_media = media_type.starts_with("image/") || media_type == Attachment::PDF;
    is_media.then(|| stepkeep_media::inline_base64(name, media_type, base64))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_model_reads_structured_content_once() {
        let shown = |texts: &[&str], structured: Value| {
            let content: Value = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
            McpResult::read(&json!({"content": content, "structuredContent": structured})).unwrap().for_model()
        };
        assert_eq!(shown(&["Found one."], json!({"id": 7})), "Found one.\n{\"id\":7}");
        assert_eq!(shown(&["{ \"id\": 7 }"], json!({"id": 7})), "{ \"id\": 7 }");
        assert_eq!(shown(&["a", "2"], json!({"result": ["a", 2]})), "a\n2");
        assert_eq!(shown(&["3.10"], json!({"result": "3.10"})), "3.10");
        assert_eq!(shown(&["a file"], json!({"content": "a file"})), "a file");
        assert_eq!(shown(&[], json!({"result": []})), "{\"result\":[]}");
    }
}
