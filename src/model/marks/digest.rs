//! The digest by which a tool that ignores a marked field still sees that something else in it has changed.

use ring::hmac;

/// Without the key it tells nothing of the text, not even whether a guess is right.
pub fn digest<P: AsRef<[u8]>>(key: &[u8], parts: impl IntoIterator<Item = P>) -> String {
    let mut context = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    for part in parts {
        context.update(&(part.as_ref().len() as u64).to_be_bytes());
        context.update(part.as_ref());
    }
    context.sign().as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
