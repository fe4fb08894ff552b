//! `STEPKEEP_SECRET_KEY`: it encrypts secrets and signs links.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use stepkeep_core::{Env, json};

#[derive(Clone, Debug, thiserror::Error)]
pub enum KeyError {
    #[error("STEPKEEP_SECRET_KEY is not set; set it to 64 hex digits, such as `openssl rand -hex 32` prints")]
    Missing,
    #[error("STEPKEEP_SECRET_KEY must be 64 hex digits, such as `openssl rand -hex 32` prints")]
    Malformed,
    #[error("STEPKEEP_SECRET_KEY lacks the key that these secrets were stored under; add that one after a comma")]
    OtherKey,
    #[error("the stored secrets have been altered")]
    Altered,
    #[error("the system gives no random numbers")]
    NoRandomness,
}

/// The first key is used for all that is new. The others only read what they have made, so a key can be replaced.
#[derive(Clone)]
pub struct Keyring(Result<Arc<[Key]>, KeyError>);

/// One key from the variable. A separate key is derived from it for each use.
struct Key {
    id: String,
    cipher: LessSafeKey,
    signer: hmac::Key,
}

impl Key {
    fn parse(digits: &str) -> Result<Self, KeyError> {
        if digits.len() != 64 || !digits.chars().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(KeyError::Malformed);
        }
        let root = hmac::Key::new(hmac::HMAC_SHA256, digits.to_lowercase().as_bytes());
        let derived = |purpose: &str| hmac::sign(&root, purpose.as_bytes());
        let cipher =
            UnboundKey::new(&CHACHA20_POLY1305, derived("encrypt").as_ref()).map_err(|_| KeyError::Malformed)?;
        Ok(Self {
            id: json::hex(&derived("name").as_ref()[..4]),
            cipher: LessSafeKey::new(cipher),
            signer: hmac::Key::new(hmac::HMAC_SHA256, derived("sign").as_ref()),
        })
    }
}

impl Default for Keyring {
    fn default() -> Self {
        Self(Err(KeyError::Missing))
    }
}

impl Keyring {
    /// A variable that is missing or malformed is an error only for what needs a key.
    pub fn of_env(env: &Env) -> Self {
        match env.filled("STEPKEEP_SECRET_KEY") {
            Some(keys) => Self(keys.split(',').map(|digits| Key::parse(digits.trim())).collect()),
            None => Self::default(),
        }
    }

    pub fn current_id(&self) -> Result<&str, KeyError> {
        Ok(&self.current()?.id)
    }

    pub fn check_has(&self, key_id: &str) -> Result<(), KeyError> {
        self.find(key_id).map(drop)
    }

    /// The result opens only with the same `bound_to`, so it is of no use if it is copied to another row.
    pub fn seal(&self, text: &str, bound_to: &str) -> Result<String, KeyError> {
        let key = self.current()?;
        let mut nonce = [0; NONCE_LEN];
        let mut bytes = text.as_bytes().to_vec();
        getrandom::fill(&mut nonce).map_err(|_| KeyError::NoRandomness)?;
        key.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(bound_to), &mut bytes)
            .map_err(|_| KeyError::Altered)?;
        Ok(format!("{}.{}", key.id, BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &bytes].concat())))
    }

    pub fn open(&self, sealed: &str, bound_to: &str) -> Result<String, KeyError> {
        let (key_id, encoded) = sealed.split_once('.').ok_or(KeyError::Altered)?;
        let key = self.find(key_id)?;
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).map_err(|_| KeyError::Altered)?;
        let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>().ok_or(KeyError::Altered)?;
        let opened = key.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(bound_to), rest);
        String::from_utf8(opened.map_err(|_| KeyError::Altered)?.to_vec()).map_err(|_| KeyError::Altered)
    }

    /// The text with its signature, in characters that a URL leaves as they are.
    pub(crate) fn sign(&self, text: &str) -> Result<String, KeyError> {
        let signature = hmac::sign(&self.current()?.signer, text.as_bytes());
        Ok(format!("{}.{}", BASE64_URL_SAFE_NO_PAD.encode(text), BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }

    /// The text, if one of these keys has signed it.
    pub(crate) fn verify(&self, signed: &str) -> Option<Vec<u8>> {
        let (text, signature) = signed.split_once('.')?;
        let text = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
        let is_signed = self.keys().ok()?.iter().any(|key| hmac::verify(&key.signer, &text, &signature).is_ok());
        is_signed.then_some(text)
    }

    fn keys(&self) -> Result<&[Key], KeyError> {
        self.0.as_deref().map_err(KeyError::clone)
    }

    fn current(&self) -> Result<&Key, KeyError> {
        self.keys()?.first().ok_or(KeyError::Missing)
    }

    fn find(&self, key_id: &str) -> Result<&Key, KeyError> {
        self.keys()?.iter().find(|key| key.id == key_id).ok_or(KeyError::OtherKey)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keyring(digits: &[char]) -> Keyring {
        let keys: Vec<_> = digits.iter().map(|digit| digit.to_string().repeat(64)).collect();
        Keyring::of_env(&Env::from_iter([("STEPKEEP_SECRET_KEY", keys.join(", "))]))
    }

    #[test]
    fn what_is_sealed_opens_only_with_its_key_and_for_what_it_is_bound_to() {
        let sealed = keyring(&['a']).seal("hush", "r1").unwrap();
        assert_eq!(keyring(&['b', 'A']).open(&sealed, "r1").unwrap(), "hush");
        assert!(matches!(keyring(&['b']).open(&sealed, "r1"), Err(KeyError::OtherKey)));
        assert!(matches!(keyring(&['a']).open(&sealed, "r2"), Err(KeyError::Altered)));
        assert!(matches!(keyring(&['x']).seal("hush", "r1"), Err(KeyError::Malformed)));
        assert_ne!(keyring(&['a']).seal("hush", "r1").unwrap(), sealed);
    }

    #[test]
    fn no_cut_or_changed_text_is_taken() {
        let keyring = keyring(&['a']);
        let (sealed, signed) = (keyring.seal("hush", "r1").unwrap(), keyring.sign("hello").unwrap());
        assert_eq!(keyring.verify(&signed).unwrap(), b"hello");
        let damaged = |text: &str, at: usize| {
            let other = if text.as_bytes()[at] == b'A' { "B" } else { "A" };
            [text[..at].to_owned(), [&text[..at], other, &text[at + 1..]].concat()]
        };
        for text in (0..sealed.len()).flat_map(|at| damaged(&sealed, at)) {
            assert!(keyring.open(&text, "r1").is_err(), "{text}");
        }
        for text in (0..signed.len()).flat_map(|at| damaged(&signed, at)) {
            assert_eq!(keyring.verify(&text), None, "{text}");
        }
    }
}
