//! Strict JSON parsing, for data that is signed or digested. It refuses input that two parsers
//! could read differently, such as an object with a repeated key.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::map::Entry;
use serde_json::{Map, Number, Value};

/// A JSON object that fails to parse if it has a repeated key, at any depth.
///
/// `serde_json::Value` keeps the last of two equal keys and some other parsers keep the first, so a
/// digest could match here while another program reads a different value.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = Object))]
pub struct StrictObject(Map<String, Value>);

impl Deref for StrictObject {
    type Target = Map<String, Value>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl From<Map<String, Value>> for StrictObject {
    fn from(object: Map<String, Value>) -> Self {
        Self(object)
    }
}

impl From<StrictObject> for Map<String, Value> {
    fn from(object: StrictObject) -> Self {
        object.0
    }
}

impl<'de> Deserialize<'de> for StrictObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.deserialize_map(StrictVisitor::Object)? {
            Value::Object(object) => Ok(Self(object)),
            _ => Err(de::Error::custom("expected an object")),
        }
    }
}

/// A JSON value of any type that fails to parse if it has a repeated key, at any depth.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = Value))]
pub struct StrictValue(Value);

impl StrictValue {
    pub(crate) fn is_absent(&self) -> bool {
        self.0.is_null()
    }
}

impl Deref for StrictValue {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl From<Value> for StrictValue {
    fn from(value: Value) -> Self {
        Self(value)
    }
}

impl<'de> Deserialize<'de> for StrictValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StrictVisitor::Value.deserialize(deserializer).map(Self)
    }
}

/// A string, borrowed from the input where it has no escapes.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct BorrowedText<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Parses a `u32` that may be written as `1.0`, which is the same JSON number and is how some tools
/// write it back.
pub(super) fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let number = f64::deserialize(deserializer)?;
    let whole = number as u32;
    if f64::from(whole) != number {
        return Err(de::Error::invalid_value(de::Unexpected::Float(number), &"a whole number"));
    }
    Ok(whole)
}

/// With serde_json's `arbitrary_precision` feature, which any crate in a user's build can turn on,
/// a fraction arrives as an object with this key.
const NUMBER_KEY: &str = "$serde_json::private::Number";

/// Returns whether serde_json was built with `arbitrary_precision`, which keeps trailing zeros.
fn has_arbitrary_precision() -> bool {
    "1.50".parse::<Number>().is_ok_and(|number| number.to_string() == "1.50")
}

/// Builds a `Value`, and refuses repeated keys. The variant says whether the outermost type is a
/// [`StrictObject`] or a [`StrictValue`].
#[derive(Clone, Copy, PartialEq)]
enum StrictVisitor {
    Object,
    Value,
}

/// Parses the digits under [`NUMBER_KEY`].
///
/// The input could contain that key itself, to pass an object off as a number. The two cases differ
/// in how serde_json passes the digits: to `visit_string` for a real number, and to `visit_str` for
/// a string in the input. A [`StrictValue`], which may be digested, therefore refuses `visit_str`.
/// A [`StrictObject`] must accept it, because it holds flattened fields, which serde buffers and
/// then passes to `visit_str` in both cases.
struct NumberTextVisitor(StrictVisitor);

impl<'de> DeserializeSeed<'de> for NumberTextVisitor {
    type Value = Number;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Number, D::Error> {
        deserializer.deserialize_string(self)
    }
}

impl Visitor<'_> for NumberTextVisitor {
    type Value = Number;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no reserved key {NUMBER_KEY:?}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Number, E> {
        match self.0 {
            StrictVisitor::Object => self.visit_string(text.to_owned()),
            StrictVisitor::Value => Err(E::custom(format_args!("reserved key {NUMBER_KEY:?}"))),
        }
    }

    fn visit_string<E: de::Error>(self, text: String) -> Result<Number, E> {
        // The number must be a finite `f64`, as it must without `arbitrary_precision`.
        let number = text.parse().ok().and_then(Number::from_f64);
        number.ok_or_else(|| E::custom("number out of range"))
    }
}

impl<'de> DeserializeSeed<'de> for StrictVisitor {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for StrictVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Object { "an object" } else { "a JSON value" })
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            if key == NUMBER_KEY && object.is_empty() && has_arbitrary_precision() {
                return access.next_value_seed(NumberTextVisitor(self)).map(Value::Number);
            }
            // serde_json would treat such a key specially if the value were deserialized again.
            if key.starts_with("$serde_json::private") {
                return Err(de::Error::custom(format_args!("reserved key {key:?}")));
            }
            match object.entry(key) {
                Entry::Vacant(slot) => slot.insert(access.next_value_seed(self)?),
                Entry::Occupied(first) => {
                    return Err(de::Error::custom(format_args!("repeated key {:?}", first.key())));
                }
            };
        }
        Ok(object.into())
    }
}
