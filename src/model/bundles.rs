//! The `caBundle`s by which the API server trusts a webhook.
//!
//! holdfast cannot keep a bundle. If it kept the certificate that belongs to one, the next sync would bring a new
//! bundle beside the old certificate, and every call of that webhook would fail.

use super::content::{certificates_in, data_of, text_at};
use super::location::Location;
use crate::base::certificate::Certificate;
use crate::base::json::Value;
use crate::base::object::Object;
use crate::fields::pattern::Shape;

#[derive(Clone, Default)]
pub struct Bundles(Vec<Bundle>);

#[derive(Clone)]
struct Bundle {
    /// Such as `validatingwebhookconfiguration/policy`.
    holder: String,
    encoded: String,
    authorities: Vec<Certificate>,
}

impl Bundles {
    /// Takes the bundles of a webhook configuration, an APIService or a CRD's conversion webhook.
    pub fn add(&mut self, object: &Value) {
        let bundles: Vec<&Value> = match object.group() {
            "admissionregistration.k8s.io" => {
                object["webhooks"].items().iter().map(|webhook| &webhook["clientConfig"]["caBundle"]).collect()
            }
            "apiregistration.k8s.io" => vec![&object["spec"]["caBundle"]],
            "apiextensions.k8s.io" => vec![object.at(&["spec", "conversion", "webhook", "clientConfig", "caBundle"])],
            _ => Vec::new(),
        };
        for bundle in bundles {
            let encoded: String = bundle.text().split_whitespace().collect();
            // "Cg==" is a line feed, which charts put where a controller is to inject the bundle.
            if encoded.len() > 4 && self.0.iter().all(|known| known.encoded != encoded) {
                let authorities = Certificate::all_in_base64(&encoded.as_str().into());
                self.0.push(Bundle { holder: object.reference(), encoded, authorities });
            }
        }
    }

    /// The object with a bundle that the field belongs to.
    pub fn holder_for_field(&self, object: &Value, location: &Location) -> Option<&str> {
        self.holder_for_value(location.find(object)?, &text_at(object, location))
    }

    /// A Secret belongs to a bundle with all of its keys.
    pub fn holder_for_secret(&self, secret: &Value) -> Option<&str> {
        data_of(secret)
            .filter(|_| Shape::of(secret) == Shape::Secret)
            .find_map(|(location, text)| self.holder_for_value(location.find(secret)?, &text))
    }

    fn holder_for_value(&self, stored: &Value, text: &str) -> Option<&str> {
        let certificates = certificates_in(text);
        let vouches = |authority| certificates.iter().any(|one| one == authority || one.is_issued_by(authority));
        let bundle =
            self.0.iter().find(|bundle| bundle.encoded == stored.text() || bundle.authorities.iter().any(vouches))?;
        Some(&bundle.holder)
    }

    /// Why what belongs to the bundle of `holder` must not be kept.
    pub fn explain(holder: &str) -> String {
        format!(
            "its certificate belongs to the caBundle of {holder}. That bundle cannot be kept, so the pair would split \
             and the webhook would fail"
        )
    }
}
