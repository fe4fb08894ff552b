//! An answer's body as text, or as bytes that must never be shown as text.

use stepkeep_core::Secrets;
use stepkeep_http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, LINK, SET_COOKIE};
use stepkeep_http::{Error, Response, Url, decode, read_up_to};

use crate::Output;

pub struct HttpAnswer {
    pub status: u16,
    /// Where it came from, after any redirect.
    pub url: Url,
    /// In lower case, and without cookies, which are credentials.
    pub headers: Vec<(String, String)>,
    pub content: Content,
}

pub enum Content {
    Text(Output),
    Binary { media_type: String, bytes: Output },
}

impl HttpAnswer {
    /// The limit is on the unpacked size.
    pub(super) async fn read(mut response: Response, limit: usize) -> Result<Self, Error> {
        let (bytes, cut) = read_up_to(&mut response, limit).await?;
        let headers = response.headers();
        let content = match binary_type(headers, &bytes) {
            Some(media_type) => Content::Binary { media_type, bytes: Output { bytes, cut, ..Output::default() } },
            None => Content::Text(Output { bytes: decode(headers, bytes).await.into(), cut, ..Output::default() }),
        };
        let joined = |name| {
            let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            values.collect::<Vec<_>>().join(", ")
        };
        let headers = headers.keys().filter(|name| **name != SET_COOKIE).map(|name| (name.to_string(), joined(name)));
        Ok(Self {
            status: response.status().as_u16(),
            url: response.url().clone(),
            headers: headers.collect(),
            content,
        })
    }

    pub fn redacted(mut self, secrets: &Secrets) -> Self {
        for (_, value) in &mut self.headers {
            secrets.redact_text(value);
        }
        if let Content::Text(text) = self.content {
            self.content = Content::Text(text.redacted(secrets));
        }
        self
    }

    /// The address that its `Link` header gives for the next page.
    pub fn next_link(&self) -> Option<&str> {
        let (_, links) = self.headers.iter().find(|(name, _)| name == LINK.as_str())?;
        next_in(links)
    }
}

/// By its declared type. Many servers give any file the type of plain bytes.
pub(super) fn may_be_media(response: &Response) -> bool {
    let declared = response.headers().get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
    let kinds = ["image/png", "image/jp", "image/gif", "image/webp", "application/pdf", "application/octet-stream"];
    declared.is_some_and(|declared| kinds.iter().any(|kind| declared.starts_with(kind.as_bytes())))
}

fn next_in(links: &str) -> Option<&str> {
    let is_next = |parameter: &str| {
        parameter.split_once('=').is_some_and(|(name, relations)| {
            let mut relations = relations.split(['"', ' ', ',']);
            name.trim().eq_ignore_ascii_case("rel") && relations.any(|relation| relation.eq_ignore_ascii_case("next"))
        })
    };
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.split(';').any(is_next)).map(|(target, _)| target)
}

/// `None` for text. Servers often send JSON under any type or none, so the bytes count too.
fn binary_type(headers: &HeaderMap, bytes: &[u8]) -> Option<String> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_lowercase();
    let (declared, encoding) = (header(CONTENT_TYPE), header(CONTENT_ENCODING));
    let is_declared_text = ["text/", "charset=", "json", "+xml", "/xml"].iter().any(|sign| declared.contains(sign));
    // The limit may have cut the last character in two.
    let is_utf8 = str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none());
    // The library takes the header away from what it has unpacked.
    let is_packed = !is_utf8 && !["", "identity"].contains(&encoding.as_str());
    let has_nul = bytes.contains(&0) && !declared.contains("utf-16");
    let is_binary = is_packed || has_nul || !(is_declared_text || is_utf8) || bytes.starts_with(b"%PDF-");
    let media_type = declared.split(';').next().unwrap_or_default().trim();
    is_binary.then(|| if media_type.is_empty() || is_packed { "application/octet-stream" } else { media_type }.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_found_among_other_links() {
        assert_eq!(
            next_in(r#"</a?x=1,2>; rel="prev", </b?x=3,4>; title="a"; rel="last next", </c>; rel=last"#),
            Some("/b?x=3,4")
        );
        assert_eq!(next_in("</b>;REL=next,</c>;rel=last"), Some("/b"));
        assert_eq!(next_in(r#"</next>; rel="prev"; title="next""#), None);
    }
}
