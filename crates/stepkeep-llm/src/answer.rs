//! The body of a successful answer, streamed or plain, on its way to a [`Completion`]. No I/O.

use parking_lot::Mutex;
use serde_json::Value;
use stepkeep_core::{Usage, json};

use crate::error::words_of_page;
use crate::sse::Events;
use crate::thought::{ThoughtFilter, without_thought};
use crate::wire::Decoder;
use crate::{Class, Completion, ModelError, OnText};

/// The most bytes in one event, or in an answer that is not streamed.
const MAX_EVENT: usize = 16 << 20;

/// The most bytes in a whole stream.
const MAX_STREAM: usize = 256 << 20;

pub(crate) struct Answer {
    decoder: Box<dyn Decoder>,
    body: Framing,
    bytes: usize,
    filter: Mutex<ThoughtFilter>,
    /// What the provider calls the model.
    version: Option<String>,
}

/// It is detected from the first byte, since servers mislabel their answers.
enum Framing {
    Unknown,
    Plain(Vec<u8>),
    Stream(Events),
}

impl Answer {
    pub(crate) fn new(decoder: Box<dyn Decoder>) -> Self {
        Self { decoder, body: Framing::Unknown, bytes: 0, filter: Mutex::new(ThoughtFilter::new()), version: None }
    }

    pub(crate) fn feed(&mut self, mut bytes: &[u8], on_text: OnText<'_>) -> Result<(), ModelError> {
        self.bytes += bytes.len();
        if let Framing::Unknown = self.body {
            // Blank lines and a byte-order mark may come first.
            bytes = &bytes[bytes.iter().position(u8::is_ascii_graphic).unwrap_or(bytes.len())..];
            self.body = match bytes.first() {
                None => Framing::Unknown,
                Some(b'{' | b'[' | b'<') => Framing::Plain(Vec::new()),
                Some(_) => Framing::Stream(Events::default()),
            };
        }
        let (events, held) = match &mut self.body {
            Framing::Unknown => (Vec::new(), 0),
            Framing::Plain(body) => {
                body.extend_from_slice(bytes);
                (Vec::new(), body.len())
            }
            Framing::Stream(events) => (events.feed(bytes), events.held()),
        };
        if held > MAX_EVENT || self.bytes > MAX_STREAM {
            let limit = format!("{} MiB for one event or {} MiB in all", MAX_EVENT >> 20, MAX_STREAM >> 20);
            return Err(ModelError::new(Class::Invalid, format!("the answer passed the limit of {limit}")));
        }
        events.iter().try_for_each(|event| self.event(event, on_text))
    }

    /// At the end of a body: the token with which to ask for the rest of the answer, if there is more.
    pub(crate) fn continuation(&mut self, on_text: OnText<'_>) -> Result<Option<String>, ModelError> {
        self.end_body(on_text)?;
        Ok(self.decoder.continuation())
    }

    /// Adds to the error the usage that the provider has reported so far.
    pub(crate) fn charged(&self, error: ModelError) -> ModelError {
        with_usage(error, self.decoder.usage())
    }

    pub(crate) fn finish(mut self, on_text: OnText<'_>) -> Result<Completion, ModelError> {
        self.end_body(on_text).map_err(|error| self.charged(error))?;
        let Self { decoder, filter, version, .. } = self;
        let (usage, may_begin_in_thought) = (decoder.usage(), decoder.may_begin_in_thought());
        let unfinished = || ModelError::new(Class::Transient, "the answer ended before it was complete");
        let mut reply = match decoder.finish(&|text| filter.lock().push(text, on_text)) {
            Ok(Some(reply)) => reply,
            Ok(None) => return Err(with_usage(unfinished(), usage)),
            Err(error) => return Err(with_usage(error, usage)),
        };
        filter.lock().finish(on_text);
        reply.text = without_thought(&reply.text, may_begin_in_thought).into();
        reply.version = version.unwrap_or_default();
        Ok(Completion::new(reply, usage))
    }

    fn end_body(&mut self, on_text: OnText<'_>) -> Result<(), ModelError> {
        match std::mem::replace(&mut self.body, Framing::Unknown) {
            Framing::Unknown => {}
            Framing::Stream(mut events) => events.finish().iter().try_for_each(|event| self.event(event, on_text))?,
            Framing::Plain(body) => {
                let text = String::from_utf8_lossy(&body);
                match json::parse(&text).map_err(|_| not_json(&text))? {
                    Value::Array(payloads) => payloads.iter().try_for_each(|payload| self.payload(payload, on_text))?,
                    payload => self.payload(&payload, on_text)?,
                }
            }
        }
        Ok(())
    }

    fn event(&mut self, data: &str, on_text: OnText<'_>) -> Result<(), ModelError> {
        if let Ok(payload) = json::parse(data) {
            return self.payload(&payload, on_text);
        }
        // Some servers leave out the blank line between events, so each line may be an event of its own.
        let is_done = |line: &str| line.trim() == "[DONE]";
        let payloads: Result<Vec<_>, _> = data.lines().filter(|line| !is_done(line)).map(json::parse).collect();
        for payload in payloads.map_err(|_| not_json(data))? {
            self.payload(&payload, on_text)?;
        }
        if data.lines().any(is_done) {
            self.decoder.done();
        }
        Ok(())
    }

    fn payload(&mut self, payload: &Value, on_text: OnText<'_>) -> Result<(), ModelError> {
        if !payload["error"].is_null() || payload["type"] == "error" || payload["object"] == "error" {
            return Err(ModelError::of_payload(None, payload));
        }
        if self.version.is_none() {
            let places = ["/model", "/modelVersion", "/message/model", "/response/model"];
            let named =
                places.iter().find_map(|place| payload.pointer(place)?.as_str().filter(|name| !name.is_empty()));
            self.version = named.map(|name| json::excerpt(name, 200));
        }
        self.decoder.take(payload, &|text| self.filter.lock().push(text, on_text))
    }
}

/// The model's name is left empty, for `Remote::attributed` to fill in.
fn with_usage(error: ModelError, usage: Option<Usage>) -> ModelError {
    ModelError { wasted: usage.map(|usage| (String::new(), usage)).into_iter().collect(), ..error }
}

fn not_json(text: &str) -> ModelError {
    ModelError::new(Class::Transient, format!("the answer is not JSON: {}", words_of_page(text)))
}
