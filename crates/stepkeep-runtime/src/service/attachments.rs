//! Taking images and PDFs in, and giving them out again.

use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_core::{AttachedFile, Attachment, Data};
use stepkeep_media as media;

use super::{Service, ServiceFuture};
use crate::{Error, Permission};

/// In one input, signal or message.
const MAX_FILES: usize = 100;
const MAX_BYTES: u64 = 64 << 20;

/// The input, with these inline attachments added to its `attachments`. Text becomes its `message`.
pub fn with_attachments(mut input: Data, attachments: Vec<Value>) -> Result<Data, Error> {
    if attachments.is_empty() {
        return Ok(input);
    }
    if input.is_string() {
        input = Arc::new(json!({"message": input}));
    }
    let fields = Arc::make_mut(&mut input).as_object_mut();
    match fields.and_then(|fields| fields.entry("attachments").or_insert(json!([])).as_array_mut()) {
        Some(listed) => listed.extend(attachments),
        None => {
            return Err(Error::InvalidRequest(
                "files go into the input's list `attachments`, so the input must be an object".into(),
            ));
        }
    }
    Ok(input)
}

impl Service {
    /// With its media type. Its id is only known to those who have been shown it.
    pub fn attachment<'a>(&'a self, run: &'a str, id: &'a str) -> ServiceFuture<'a, (&'static str, Vec<u8>)> {
        Box::pin(async move {
            self.authorize(Permission::SignedIn, run).await?;
            let store = self.engine().store();
            let user = store.summary(run).await?.user;
            let stored = if Attachment::is_id(id) { store.attachments().get(&user, id).await? } else { None };
            let bytes = stored.and_then(|base64| media::decode(&base64).ok()).unwrap_or_default();
            Ok((media::media_type(&bytes).ok_or(Error::NoAttachment)?, bytes))
        })
    }

    /// Checks each attachment in the value, leaves its description there, and returns its bytes. One that an earlier run
    /// of this user has may be given by its description alone.
    pub(super) async fn take_attachments(&self, value: &mut Data, user: &str) -> Result<Vec<AttachedFile>, Error> {
        if !Attachment::is_in(value) {
            return Ok(Vec::new());
        }
        let (mut files, mut bytes) = (Vec::<AttachedFile>::new(), 0);
        for place in Attachment::places_in(Arc::make_mut(value)) {
            let file = match Attachment::of(place) {
                None => media::check_inline(place).await?,
                Some(known) if files.iter().any(|file| file.attachment == known) => continue,
                Some(known) => match self.engine().store().attachments().get(user, &known.id).await? {
                    Some(base64) => media::check(&known.name, &base64).await?,
                    // Such as another user's, in the report that an `after` trigger passes on.
                    None => continue,
                },
            };
            bytes += file.attachment.size;
            if files.len() == MAX_FILES || bytes > MAX_BYTES {
                let (name, megabytes) = (file.attachment.name, MAX_BYTES >> 20);
                return Err(Error::InvalidRequest(format!(
                    "with `{name}` the attachments pass the limit of {MAX_FILES} files or {megabytes} MiB; send fewer at once"
                )));
            }
            *place = json!(file.attachment);
            files.push(file);
        }
        Ok(files)
    }

    /// The same for mail to a run, which stores them at once.
    pub(super) async fn keep_attachments(&self, value: &mut Data, run: &str) -> Result<(), Error> {
        let store = self.engine().store();
        if Attachment::is_in(value) {
            for file in self.take_attachments(value, &store.summary(run).await?.user).await? {
                store.attachments().keep(run, &file).await?;
            }
        }
        Ok(())
    }
}
