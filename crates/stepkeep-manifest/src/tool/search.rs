//! Tools of type `search`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use stepkeep_agent::{Destination, Host, SimpleAction, Tool, ToolContext};
use stepkeep_core::{Failure, FailureKind, Impact, TryError};
use stepkeep_expr::Names;
use stepkeep_schema::Schema;
use stepkeep_search::{Embed, Found, Language, Query, SearchError, Source};

use super::{Declaration, ToolType};
use crate::fields::Shape::{Choice, Number, Text};
use crate::fields::{Table, table};
use crate::reader::Reader;

pub(super) const TYPE: ToolType = ToolType { also_reads: &["root"], ..ToolType::new("search", FIELDS, read) };

const FIELDS: Table = table! {
    "embedding_model": Text, "search: such as openai:text-embedding-3-small. Passages are then also ranked by meaning.";
    "language": Choice(Language::NAMES), "search: that of the documents. Default: English.";
    "passages": Number, "search: how many it gives. Default: 5.";
};

const DEFAULT_PASSAGES: u64 = 5;
const MAX_PASSAGES: u64 = 100;

/// The first call indexes the whole folder.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// So many unreadable files are named in a warning.
const MAX_NAMED: usize = 5;

struct Search {
    source: Source,
    limit: usize,
}

#[async_trait]
impl SimpleAction for Search {
    fn default_effect(&self) -> Impact {
        Impact::Read
    }

    fn retries_by_default(&self) -> bool {
        true
    }

    fn destination(&self, _: &Names) -> Option<Destination> {
        Some(Destination { place: format!("{:?} {}", self.source, self.limit), details: Vec::new() })
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let failure = |message: String| Failure::new(FailureKind::Tool, message);
        let cache = cx.host.data_folder.indexes();
        let cache = cache.map_err(|error| failure(format!("its index has no place: {error}; see to `data_folder`")))?;
        let query = Query { text: cx.arguments["query"].as_str().unwrap_or_default().into(), limit: self.limit };
        let embed = self.source.embedding_model.clone().map(|model| embedding_by(model, cx.host.clone()));
        let search = async {
            cx.host.indexes.search(&cache, &self.source, embed, query).await.map_err(|error| match error {
                SearchError::Embedding(error) => error,
                SearchError::Folder(..) => failure(error.to_string()).into(),
                _ => failure(format!("{error}; if this lasts, delete the indexes in {}", cache.display())).into(),
            })
        };
        let Found { passages, unread } = cx.bounds.in_time(search).await?;
        for fault in unread.iter().take(MAX_NAMED) {
            cx.warn(format!("`{}` passes over a file: {fault}", cx.tool_name()));
        }
        if unread.len() > MAX_NAMED {
            cx.warn(format!("`{}` passes over {} more files", cx.tool_name(), unread.len() - MAX_NAMED));
        }
        Ok(json!(passages))
    }
}

fn embedding_by(model: String, host: Arc<Host>) -> Embed {
    Arc::new(move |texts| {
        let (model, host) = (model.clone(), host.clone());
        Box::pin(async move {
            let mut error = match host.models.embed(&model, &texts).await {
                Ok(vectors) => return Ok(vectors),
                Err(error) => TryError::from(error),
            };
            // To an agent it is a tool that has failed, and not its own model.
            let failure = error.failure_mut();
            *failure = Failure::new(FailureKind::Tool, format!("the embedding model `{model}` failed: {failure}"));
            Err(error)
        })
    })
}

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    reader.one_tool(fields, |reader, name| {
        let root = reader.root_folder(fields)?;
        let language = fields.get("language").and_then(|node| reader.choice(node, Language::NAMES)?.parse().ok());
        let embedding_model = fields.get("embedding_model").and_then(|node| reader.text(node));
        if let Some(Err(error)) = embedding_model.as_ref().map(|model| reader.loader.host.models.check(&[model])) {
            reader.loader.needs.missing.insert(error.to_string());
        }
        let limit = fields.get("passages").and_then(|node| match reader.count(node, 1)? {
            count @ ..=MAX_PASSAGES => Some(count),
            _ => reader.expected(node, &format!("at most {MAX_PASSAGES}")),
        });
        let source = Source { root, language: language.unwrap_or_default(), embedding_model };
        let parameters = json!({"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]});
        Some(Tool {
            description: "Searches the documents, and gives the passages that fit best, each with its file.".into(),
            parameters: Schema::new(parameters).ok(),
            timeout: DEFAULT_TIMEOUT,
            ..Tool::new(name, Search { source, limit: limit.unwrap_or(DEFAULT_PASSAGES) as usize })
        })
    })
}
