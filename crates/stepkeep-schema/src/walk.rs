//! Finding what a schema says of one value.

use serde_json::Value;

/// A `$ref` may lead in a circle, and combinators may multiply.
const MAX_PARTS: usize = 64;

/// The schemas that all apply to one value, with `$ref` and `allOf` followed.
#[derive(Clone)]
pub(crate) struct Parts<'s> {
    root: &'s Value,
    parts: Vec<&'s Value>,
}

impl<'s> Parts<'s> {
    pub(crate) fn of_root(root: &'s Value) -> Self {
        Self::new(root, vec![root])
    }

    fn new(root: &'s Value, mut parts: Vec<&'s Value>) -> Self {
        let mut at = 0;
        while at < parts.len().min(MAX_PARTS) {
            let part = parts[at];
            parts.extend(part["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)));
            parts.extend(list(&part["allOf"]));
            at += 1;
        }
        parts.truncate(MAX_PARTS);
        Self { root, parts }
    }

    /// The ways in which a value can fit: one for each branch of an `anyOf` or a `oneOf`.
    /// Whether the schema says nothing of this place.
    pub(crate) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    fn branches(&self) -> Vec<Self> {
        let choices: Vec<_> = self.keyword("anyOf").chain(self.keyword("oneOf")).take(1).flat_map(list).collect();
        if choices.is_empty() {
            return vec![self.clone()];
        }
        let with_choice = |choice| {
            let mut branch = Self::new(self.root, vec![choice]);
            branch.parts.extend(&self.parts);
            branch
        };
        choices.into_iter().map(with_choice).collect()
    }

    /// The one branch that takes a value of this type and with these fields, if there is just one.
    pub(crate) fn branch_for(&self, value: &Value) -> Option<Self> {
        let mut fitting: Vec<_> = self.branches().into_iter().filter(|branch| branch.has_type_of(value)).collect();
        if fitting.len() <= 1 {
            return fitting.pop();
        }
        fitting.retain(|branch| branch.has_required_fields(value));
        // If several are left, only what the schema says outside its branches is known to apply.
        if fitting.len() == 1 { fitting.pop() } else { Some(self.clone()) }
    }

    fn has_required_fields(&self, value: &Value) -> bool {
        self.keyword("required").flat_map(list).filter_map(Value::as_str).all(|name| value.get(name).is_some())
    }

    fn has_type_of(&self, value: &Value) -> bool {
        let is_it = |name: &Value| match name.as_str() {
            Some("null") => value.is_null(),
            Some("boolean") => value.is_boolean(),
            Some("integer") => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            Some("number") => value.is_number(),
            Some("string") => value.is_string(),
            Some("array") => value.is_array(),
            Some("object") => value.is_object(),
            _ => false,
        };
        let is_listed = |allowed: &Value| !value.is_null() || list(allowed).contains(value);
        self.keyword("type").all(|kind| is_it(kind) || list(kind).iter().any(is_it))
            && self.keyword("enum").all(is_listed)
    }

    pub(crate) fn keyword(&self, name: &'static str) -> impl Iterator<Item = &'s Value> {
        self.parts.iter().filter_map(move |part| part.get(name))
    }

    pub(crate) fn property_names(&self) -> impl Iterator<Item = &'s String> {
        self.keyword("properties").filter_map(Value::as_object).flat_map(|properties| properties.keys())
    }

    pub(crate) fn property(&self, name: &str) -> Self {
        Self::new(self.root, self.keyword("properties").filter_map(|properties| properties.get(name)).collect())
    }

    pub(crate) fn requires(&self, name: &str) -> bool {
        self.keyword("required").flat_map(list).any(|required| required == name)
    }

    pub(crate) fn item(&self) -> Self {
        let is_tuple = self.keyword("prefixItems").next().is_some();
        Self::new(self.root, if is_tuple { Vec::new() } else { self.keyword("items").collect() })
    }
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
