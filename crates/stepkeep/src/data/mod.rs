//! Typed values on their way into a journal, and out of it.

mod finite;

use std::any::type_name;
use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use stepkeep_core::{Data, json};
use stepkeep_schema::Schema;

use crate::{Error, ErrorKind};

/// A value that a journal can hold. One that does not come back from JSON as it went in is refused.
pub trait Json: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Json for T {}

/// A flow's state: a struct with named fields, or `()`. A run begins with its default.
pub trait State: Json + Default {}

impl<T: Json + Default> State for T {}

pub(crate) fn write<T: Json>(value: &T) -> Result<Data, Error> {
    let refuse = |why: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Schema, format!("this `{}` does not survive JSON: {why}", type_name::<T>()))
    };
    let written = to_finite_json(value).map_err(|error| refuse(&error))?;
    if json::too_deep(&written) {
        return Err(refuse(&json::BadJson::TooDeep));
    }
    let again = T::deserialize(&written).and_then(serde_json::to_value).map_err(|error| refuse(&error))?;
    if is_alike(&written, &again) { Ok(Arc::new(written)) } else { Err(refuse(&"it reads back as another value")) }
}

/// For arguments, which are never read back as their own type.
pub(crate) fn write_arguments(value: &impl Serialize) -> Result<Data, Error> {
    let arguments = to_finite_json(value)
        .map_err(|error| Error::new(ErrorKind::Schema, format!("these arguments do not survive JSON: {error}")))?;
    write(&arguments)
}

fn to_finite_json(value: &impl Serialize) -> Result<Value, serde_json::Error> {
    finite::check(value)?;
    serde_json::to_value(value)
}

/// For what this code, or an earlier version of it, has written. `what` names it.
pub(crate) fn read<T: Json>(what: &str, value: &Value) -> Result<T, Error> {
    T::deserialize(value).map_err(|error| {
        let message = format!(
            "{what} no longer reads as `{}` ({error}); restore the code that the run began with",
            type_name::<T>()
        );
        Error::new(ErrorKind::Changed, message)
    })
}

/// For what came from a model, a person or another run.
pub(crate) fn accept<T: Json>(what: &str, value: &Value) -> Result<T, Error> {
    T::deserialize(value).map_err(|error| {
        Error::new(ErrorKind::Schema, format!("{what} does not read as `{}`: {error}", type_name::<T>()))
    })
}

/// A hash set comes back in another order.
pub(crate) fn is_alike(one: &Value, other: &Value) -> bool {
    fn sorted(value: &Value) -> String {
        let mut parts: Vec<_> = match value {
            Value::Array(items) => items.iter().map(sorted).collect(),
            Value::Object(fields) => fields.iter().map(|(key, field)| format!("{key:?}:{}", sorted(field))).collect(),
            scalar => return scalar.to_string(),
        };
        parts.sort();
        format!("[{}]", parts.join(","))
    }
    one == other || sorted(one) == sorted(other)
}

pub(crate) fn schema<T: JsonSchema>() -> Result<Schema, Error> {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    Schema::new(schema.to_value()).map_err(|fault| {
        Error::new(ErrorKind::Schema, format!("the schema of `{}` is not valid: {fault}", type_name::<T>()))
    })
}
