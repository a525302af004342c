//! The fields in which two versions of an object differ.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::base::object::{Object, is_empty};
use crate::fields::Segment;
use crate::model::location::{Identities, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    Value,
    /// Only one version has the field, or an item of this list.
    Presence,
    /// A list has the same items in another order.
    Order,
}

/// Each location is given as it is in `first`.
pub fn between(first: &Value, second: &Value) -> Vec<(Location, Difference)> {
    let mut found = Vec::new();
    visit(&Location::default(), Some(first), Some(second), &mut found);
    found
}

fn visit(location: &Location, first: Option<&Value>, second: Option<&Value>, found: &mut Vec<(Location, Difference)>) {
    if first == second || (is_empty(first) && is_empty(second)) || !location.is_content() {
        return;
    }
    match (first, second) {
        (Some(Value::Object(first)), Some(Value::Object(second))) => {
            for key in first.keys().chain(second.keys()).collect::<BTreeSet<_>>() {
                visit(&location.then(Segment::Key(key.clone())), first.get(key), second.get(key), found);
            }
        }
        (Some(Value::Array(first)), Some(Value::Array(second))) => visit_lists(location, first, second, found),
        (Some(_), Some(_)) => found.push((location.clone(), Difference::Value)),
        _ => found.push((location.clone(), Difference::Presence)),
    }
}

fn visit_lists(location: &Location, first: &[Value], second: &[Value], found: &mut Vec<(Location, Difference)>) {
    if sorted(first) == sorted(second) {
        return found.push((location.clone(), Difference::Order));
    }
    let all = |holds: fn(&Value) -> bool| first.iter().chain(second).all(holds);
    let pairs: Vec<(usize, usize)> = if all(|item| item["name"].is_string()) {
        paired_by_name(first, second)
    } else if first.len() == second.len() && all(Value::is_object) {
        (0..first.len()).map(|index| (index, index)).collect()
    } else {
        // Keeping one word of a command line by its position would garble the line once the chart adds another.
        return found.push((location.clone(), Difference::Value));
    };
    if pairs.len() < first.len().max(second.len()) {
        found.push((location.clone(), Difference::Presence));
    } else if !pairs.is_sorted_by_key(|(_, in_second)| in_second) {
        found.push((location.clone(), Difference::Order));
    }
    let identities = Identities::of(first);
    for (index, other) in pairs.into_iter().filter(|(index, other)| first[*index] != second[*other]) {
        let item = identities.segment(index, &second[other]);
        visit(&location.then(item), Some(&first[index]), Some(&second[other]), found);
    }
}

fn sorted(list: &[Value]) -> Vec<String> {
    let mut texts: Vec<String> = list.iter().map(Value::to_string).collect();
    texts.sort_unstable();
    texts
}

/// Items that share a name pair up in their order.
fn paired_by_name(first: &[Value], second: &[Value]) -> Vec<(usize, usize)> {
    let mut unpaired: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, item) in second.iter().enumerate().rev() {
        unpaired.entry(item["name"].text()).or_default().push(index);
    }
    let partner = |(index, item): (usize, &Value)| Some((index, unpaired.get_mut(item["name"].text())?.pop()?));
    first.iter().enumerate().filter_map(partner).collect()
}
