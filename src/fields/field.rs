//! A field, seen in the stored and the incoming object at once.

use crate::base::json::Value;
use crate::base::object::Object;
use crate::fields::pattern::Shape;

/// A place in the stored object, and the same place in the incoming one.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub stored: Option<&'a Value>,
    pub incoming: Option<&'a Value>,
}

impl<'a> Pair<'a> {
    pub fn new(stored: &'a Value, incoming: &'a Value) -> Self {
        Self { stored: Some(stored), incoming: Some(incoming) }
    }

    /// For looking at one object.
    pub fn same(object: &'a Value) -> Self {
        Self::new(object, object)
    }

    pub fn get(self, key: &str) -> Self {
        Self { stored: self.stored.and_then(|map| map.get(key)), incoming: self.incoming.and_then(|map| map.get(key)) }
    }

    pub fn changed(self) -> bool {
        self.stored != self.incoming
    }

    pub fn exists(self) -> bool {
        self.stored.or(self.incoming).is_some()
    }

    pub fn lists(self) -> [&'a [Value]; 2] {
        [self.stored, self.incoming].map(|list| list.map_or(&[][..], Object::items))
    }
}

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Key(&'a str),
    Item(Item<'a>),
}

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub lists: [&'a [Value]; 2],
    pub stored_at: Option<usize>,
    pub incoming_at: Option<usize>,
    /// Set if only its order among some other items tells this one from them.
    pub counted_among: Option<Peers<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peers<'a> {
    All,
    Unnamed,
    Named(&'a str),
}

impl<'a> Peers<'a> {
    pub fn of(item: &'a Value) -> Self {
        item["name"].as_str().map_or(Self::Unnamed, Self::Named)
    }
}

impl<'a> Item<'a> {
    pub fn values(self) -> Pair<'a> {
        let [stored, incoming] = self.lists;
        Pair {
            stored: self.stored_at.and_then(|at| stored.get(at)),
            incoming: self.incoming_at.and_then(|at| incoming.get(at)),
        }
    }
}

/// One step of a path through one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place<'a> {
    Key(&'a str),
    /// `None` if that object lacks the item.
    Index(Option<usize>),
}

#[derive(Clone)]
pub struct Field<'a> {
    /// As it appears in messages and the ledger, such as `data.license`. It holds for the object after the write.
    pub name: String,
    pub path: Vec<Step<'a>>,
    pub values: Pair<'a>,
}

impl<'a> Field<'a> {
    /// The field at a path of plain keys, whether or not it exists.
    pub fn at(objects: Pair<'a>, keys: &[&'a str]) -> Self {
        let values = keys.iter().fold(objects, |values, key| values.get(key));
        Self { name: keys.join("."), path: keys.iter().copied().map(Step::Key).collect(), values }
    }

    /// The map and key, if this is a key of a Secret or ConfigMap.
    pub fn data_key(&self, shape: Shape) -> Option<(&'a str, &'a str)> {
        match self.path[..] {
            [Step::Key(map), Step::Key(key)] if shape.data_maps().contains(&map) => Some((map, key)),
            _ => None,
        }
    }

    /// Where the stored value is. Unlike a name, this is the same however a pattern spells it.
    pub fn stored_place(&self) -> Vec<Place<'a>> {
        let place = |step: &Step<'a>| match step {
            Step::Key(key) => Place::Key(key),
            Step::Item(item) => Place::Index(item.stored_at),
        };
        self.path.iter().map(place).collect()
    }

    /// What putting this field back restores: the field, or the whole list item that the write dropped.
    pub fn restored_path(&self) -> &[Step<'a>] {
        let dropped = self.path.iter().position(|step| matches!(step, Step::Item(item) if item.incoming_at.is_none()));
        dropped.map_or(&self.path, |depth| &self.path[..=depth])
    }
}
