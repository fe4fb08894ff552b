use std::borrow::Cow;
use std::path::Path;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepkeep_media as media;

use crate::{Error, ErrorKind};

const KEY: &str = stepkeep_core::Attachment::KEY;

/// An image or a PDF. Put it in a run's input, give it to [`Context::task_with`](crate::Context::task_with), or return
/// it from a tool. The store keeps its bytes once, and from then on this only describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Attachment(pub(crate) Value);

impl Attachment {
    /// It is checked when it is stored.
    pub fn new(name: &str, bytes: &[u8]) -> Self {
        Self(media::inline(name, bytes))
    }

    /// In a step, read it in a tool or an [effect](crate::Context::effect), since the step may run again without the file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        media::read(path.as_ref()).map(Self).map_err(|error| Error::new(ErrorKind::Refused, error))
    }

    /// That of its file.
    pub fn name(&self) -> &str {
        self.0["name"].as_str().unwrap_or_default()
    }

    /// Such as `image/png`.
    pub fn media_type(&self) -> &str {
        self.0["media_type"].as_str().unwrap_or_default()
    }

    /// `None` once it has been stored. [`Run::attachment`](crate::Run::attachment) then has them.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        media::decode(self.id().split_once(";base64,")?.1).ok()
    }

    pub(crate) fn id(&self) -> &str {
        self.0[KEY].as_str().unwrap_or_default()
    }
}

impl TryFrom<Value> for Attachment {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self, Error> {
        if stepkeep_core::Attachment::is(&value) {
            Ok(Self(value))
        } else {
            Err(Error::new(ErrorKind::Schema, format!("an attachment is an object with `{KEY}`")))
        }
    }
}

impl JsonSchema for Attachment {
    fn schema_name() -> Cow<'static, str> {
        "Attachment".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "properties": {KEY: {"type": "string"}}, "required": [KEY]})
    }
}
