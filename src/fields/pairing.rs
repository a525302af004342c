//! Which item of the incoming list is which item of the stored one.

use std::collections::BTreeMap;

use super::field::{Item, Peers};
use super::path::Label;
use crate::base::json::Value;
use crate::base::object::Object;

/// Keys of an item that are tried as its identity, where it has no name.
const MAX_CANDIDATES: usize = 8;

/// Every item of either list. Names pair items if they can; failing that another key that tells them apart, else position.
pub fn pair(lists: [&[Value]; 2]) -> Vec<(Label, Item<'_>)> {
    let [stored, incoming] = lists;
    let unnamed = |list: &[Value]| list.iter().filter(|item| Peers::of(item) == Peers::Unnamed).count();
    // If names are new and too few items are left without one, the stored items have been given them.
    let gains_named_items = unnamed(incoming) < incoming.len() && unnamed(incoming) >= stored.len();
    if unnamed(stored) < stored.len() || gains_named_items {
        return by_name(lists);
    }
    let mut stored_positions: Vec<Option<usize>> = vec![None; stored.len().max(incoming.len())];
    let moves = moves(lists).unwrap_or_else(|| (0..stored.len()).collect());
    moves.into_iter().enumerate().for_each(|(from, to)| stored_positions[to] = Some(from));
    let item = |(position, stored_at)| {
        let incoming_at = (position < incoming.len()).then_some(position);
        (Label::Position(position), Item { lists, stored_at, incoming_at, counted_among: Some(Peers::All) })
    };
    stored_positions.into_iter().enumerate().map(item).collect()
}

/// Items that share a name, or have none, pair in order.
fn by_name(lists: [&[Value]; 2]) -> Vec<(Label, Item<'_>)> {
    let mut places: BTreeMap<(Peers<'_>, usize), [Option<usize>; 2]> = BTreeMap::new();
    for (side, list) in lists.into_iter().enumerate() {
        let mut seen: BTreeMap<Peers<'_>, usize> = BTreeMap::new();
        for (index, item) in list.iter().enumerate() {
            let earlier = seen.entry(Peers::of(item)).or_default();
            places.entry((Peers::of(item), *earlier)).or_default()[side] = Some(index);
            *earlier += 1;
        }
    }
    let mut items = Vec::with_capacity(places.len());
    for ((peers, skipped), [stored_at, incoming_at]) in places {
        let (label, is_unique) = match peers {
            Peers::Named(name) => (
                Label::Matching { conditions: vec![("name".into(), name.into())], skipped, seen_at: None },
                skipped == 0,
            ),
            Peers::Unnamed | Peers::All => (Label::Unnamed(skipped), false),
        };
        items.push((label, Item { lists, stored_at, incoming_at, counted_among: (!is_unique).then_some(peers) }));
    }
    items
}

/// The new position of each stored item, if some key shows that all of them are still there but have moved.
fn moves([stored, incoming]: [&[Value]; 2]) -> Option<Vec<usize>> {
    let candidates = stored.first()?.entries().filter(|(_, value)| identity(value).is_some()).take(MAX_CANDIDATES);
    let readings: Vec<Vec<usize>> = candidates.filter_map(|(key, _)| moves_by(key, stored, incoming)).collect();
    let stays = |moves: &Vec<usize>| moves.iter().enumerate().all(|(from, to)| from == *to);
    if readings.iter().any(stays) { None } else { readings.into_iter().next() }
}

fn moves_by(key: &str, stored: &[Value], incoming: &[Value]) -> Option<Vec<usize>> {
    let mut positions = BTreeMap::new();
    for (position, item) in incoming.iter().enumerate() {
        if identity(&item[key]).is_some_and(|identity| positions.insert(identity, position).is_some()) {
            return None;
        }
    }
    stored.iter().map(|item| positions.remove(&identity(&item[key])?)).collect()
}

fn identity(value: &Value) -> Option<(Option<i64>, &str)> {
    (value.as_i64().is_some() || !value.text().is_empty()).then(|| (value.as_i64(), value.text()))
}
