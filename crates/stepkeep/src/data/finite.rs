//! Finding NaN and infinity, which `serde_json` would write as null without a word.

use serde::Serialize;
use serde::ser::{self, Error as _};
use serde_json::Error;

type Checked<T = ()> = Result<T, Error>;

pub(super) fn check<T: Serialize + ?Sized>(value: &T) -> Checked {
    value.serialize(Finite)
}

struct Finite;

macro_rules! pass {
    ($result:ty = $value:expr; $($method:ident($($kind:ty),*))*) => {
        $(fn $method(self, $(_: $kind),*) -> Checked<$result> { Ok($value) })*
    };
}

macro_rules! look_inside {
    ($($method:ident($($kind:ty),*))*) => {
        $(fn $method<T: Serialize + ?Sized>(self, $(_: $kind,)* value: &T) -> Checked { check(value) })*
    };
}

macro_rules! compound {
    ($($kind:ident { $($method:ident($($key:ty)?))* })*) => {$(
        impl ser::$kind for Finite {
            type Ok = ();
            type Error = Error;
            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Checked { check(value) })*
            pass! { () = (); end() }
        }
    )*};
}

type Name = &'static str;

impl ser::Serializer for Finite {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f64(self, number: f64) -> Checked {
        if number.is_finite() { Ok(()) } else { Err(Error::custom(format!("it holds {number}"))) }
    }

    fn serialize_f32(self, number: f32) -> Checked {
        self.serialize_f64(number.into())
    }

    pass! { () = ();
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_none() serialize_unit() serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }

    pass! { Self = Self;
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_tuple_struct(Name, usize) serialize_tuple_variant(Name, u32, Name, usize)
        serialize_struct(Name, usize) serialize_struct_variant(Name, u32, Name, usize)
    }

    look_inside! { serialize_some() serialize_newtype_struct(Name) serialize_newtype_variant(Name, u32, Name) }
}

compound! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
