//! A volume can only grow. So a manifest that asks for more than the kept size is not repeating itself.

use crate::base::json::Value;
use crate::base::object::Object;
use crate::fields::{Field, Step};

/// Whether all that the write does to `field` is to enlarge volumes.
pub fn only_grows_volumes(field: &Field<'_>) -> bool {
    let keys = field.path.iter().filter_map(|step| if let Step::Key(key) = step { Some(*key) } else { None });
    let (is_of_a_volume, key) = keys.fold((false, ""), |(so_far, _), key| (so_far || names_a_volume(key), key));
    field.values.stored.zip(field.values.incoming).is_some_and(|values| only_grows(key, is_of_a_volume, values))
}

fn only_grows(key: &str, is_of_a_volume: bool, (stored, incoming): (&Value, &Value)) -> bool {
    match (stored, incoming) {
        (Value::String(before), Value::String(now)) if before != now => {
            let is_a_size = key == "storage" || key.to_lowercase().ends_with("size");
            is_of_a_volume && is_a_size && quantity(before).zip(quantity(now)).is_some_and(|(before, now)| now > before)
        }
        (Value::Object(before), Value::Object(now)) => {
            let grows = |(key, value): (&str, &Value)| {
                now.get(key).is_some_and(|now| only_grows(key, is_of_a_volume || names_a_volume(key), (value, now)))
            };
            before.len() == now.len() && stored.entries().all(grows)
        }
        (Value::Array(before), Value::Array(now)) => {
            before.len() == now.len()
                && before.iter().zip(now.iter()).all(|items| only_grows(key, is_of_a_volume, items))
        }
        _ => stored == incoming,
    }
}

/// A claim has `requests.storage`. Operators have `storage.size`, `volume.size`, `persistence.size` and the like.
fn names_a_volume(key: &str) -> bool {
    let key = key.to_lowercase();
    ["storage", "volume", "persistence", "disk"].iter().any(|word| key.contains(word))
}

pub fn quantity(text: &str) -> Option<f64> {
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power = |letter: &str| {
        ["k", "M", "G", "T", "P", "E"].iter().zip(1..).find(|(known, _)| known.eq_ignore_ascii_case(letter))
    };
    let factor = match (suffix, suffix.strip_suffix('i')) {
        ("", _) => 1.0,
        ("m", _) => 0.001,
        (_, Some(letter)) => 1024_f64.powi(power(letter)?.1),
        (letter, None) => 1000_f64.powi(power(letter)?.1),
    };
    Some(number.parse::<f64>().ok()? * factor)
}

#[test]
fn only_a_larger_size_of_a_volume_counts() {
    use crate::base::json::json;
    let claim = |size: &str, class: &str| json!({"resources": {"requests": {"storage": size}}, "class": class});
    let table = [
        (claim("1Gi", "a"), claim("1500Mi", "a"), true),
        (claim("1Gi", "a"), claim("1G", "a"), false),
        (claim("1Gi", "a"), claim("2Gi", "b"), false),
        (json!({"volume": {"size": "5Gi"}}), json!({"volume": {"size": "1Ti"}}), true),
        (json!({"pool": {"size": "5"}}), json!({"pool": {"size": "6"}}), false),
        (json!({"requests": {"memory": "1Gi"}}), json!({"requests": {"memory": "2Gi"}}), false),
    ];
    for (stored, incoming, grows) in table {
        let [stored, incoming] = [stored, incoming].map(|spec| json!({"spec": spec}));
        let field = Field::at(crate::fields::Pair::new(&stored, &incoming), &["spec"]);
        assert_eq!(only_grows_volumes(&field), grows, "{incoming}");
    }
}
