//! The attachments of a request, and what stands in for those that a model cannot take.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stepkeep_core::Attachment;
use tokio::sync::OnceCell;

use crate::{Class, Message, ModelError, Request};

/// What an attachment holds.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub base64: String,
    /// The text of a PDF. It is extracted once for all the calls of a task.
    #[serde(skip)]
    text: OnceCell<String>,
}

impl Contents {
    pub fn new(base64: String) -> Self {
        Self { base64, text: OnceCell::new() }
    }

    async fn text(&self) -> &str {
        let read = || async { stepkeep_media::text_of_pdf(self.base64.clone()).await.unwrap_or_default() };
        self.text.get_or_init(read).await
    }
}

/// The kinds of attachment that a model takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Takes {
    pub images: bool,
    pub pdfs: bool,
}

impl Takes {
    pub const ALL: Self = Self { images: true, pdfs: true };
    pub const TEXT_ONLY: Self = Self { images: false, pdfs: false };

    fn includes(self, attachment: &Attachment) -> bool {
        if attachment.is_pdf() { self.pdfs } else { self.images }
    }
}

impl Request {
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.messages.iter().flat_map(|message| message.attachments())
    }

    /// With text in place of each attachment that the model cannot take, and warnings of that.
    ///
    /// It is an error only if the user has just sent one for which nothing can stand in. The same fault in an earlier
    /// message, or in a tool's result, would otherwise end a conversation for good.
    pub async fn readable(&self, takes: Takes) -> Result<(Cow<'_, Self>, Vec<String>), ModelError> {
        let is_sent =
            |attachment: &Attachment| takes.includes(attachment) && self.contents.contains_key(&attachment.id);
        let (mut readable, mut warnings) = (Cow::Borrowed(self), Vec::new());
        for (at, message) in self.messages.iter().enumerate() {
            if message.attachments().all(is_sent) {
                continue;
            }
            let is_just_sent = at + 1 == self.messages.len() && matches!(**message, Message::User { .. });
            for (text, attachments) in Arc::make_mut(&mut readable.to_mut().messages[at]).parts_mut() {
                for attachment in attachments.extract_if(.., |attachment| !is_sent(attachment)) {
                    let name = &attachment.name;
                    match self.text_for(&attachment).await {
                        Ok(of_pdf) => {
                            warnings.push(format!("the model takes no PDF, so it was given the text of `{name}`"));
                            *text += &format!("\n\n[The text of {name} follows.]\n{of_pdf}");
                        }
                        Err(why) if is_just_sent => {
                            let message = format!("`{name}` cannot be sent, since {why}");
                            return Err(ModelError::new(Class::Invalid, message));
                        }
                        Err(why) => {
                            warnings.push(format!("`{name}` was left out, since {why}"));
                            *text += &format!("\n\n[{name} cannot be shown to you.]");
                        }
                    }
                }
            }
        }
        Ok((readable, warnings))
    }

    /// The text to send in place of an attachment. The error says why there is none, and what to do.
    async fn text_for(&self, attachment: &Attachment) -> Result<&str, &'static str> {
        let contents = self.contents.get(&attachment.id).ok_or("it is not stored for this user; attach it again")?;
        if !attachment.is_pdf() {
            return Err("the model does not take this image; name a model that does");
        }
        match contents.text().await {
            "" => {
                Err("it has no text and the model takes no PDF; name a model that does, or attach its pages as images")
            }
            text => Ok(text),
        }
    }
}
