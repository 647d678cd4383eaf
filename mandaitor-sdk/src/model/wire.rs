//! Two macros that define wire types which tolerate what a newer server sends: `wire_enum!` keeps
//! unknown values, and `wire_object!` keeps unknown fields.

use serde::de::{DeserializeOwned, Error};
use serde_json::{Map, Value};

/// Defines an enum that is a string in JSON. An unknown string is kept in the variant `Other`.
macro_rules! wire_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`.")] $(#[$variant_doc])* $variant,)+
            /// A value that this version does not know, as it was sent.
            Other(String),
        }

        impl $name {
            /// Every value that this version knows, as the API spells it.
            pub const KNOWN: &[&str] = &[$($text),+];

            /// Returns the value as the API spells it.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)+
                    Self::Other(text) => text,
                }
            }

            /// Returns whether this version knows the value, which is so for every variant but
            /// `Other`.
            pub fn is_known(&self) -> bool {
                !matches!(self, Self::Other(_))
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    $($text => Self::$variant,)+
                    other => Self::Other(other.to_owned()),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::model::json::BorrowedText::deserialize(deserializer).map(|text| Self::from(&*text.0))
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .enum_values(Some(Self::KNOWN.iter().copied()))
                    .into()
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::ToSchema for $name {}
    };
}

/// Defines a struct for a JSON object in which only the `required` fields must be present.
///
/// Each `optional` field becomes an `Option`. If its value has an unexpected type, it is `None` and
/// the value stays in `extra`, with the unknown fields. So a wrong assumption about the API's
/// format loses one field instead of failing the call. The doc comments also become descriptions in
/// the mock's OpenAPI document.
macro_rules! wire_object {
    (
        $(#[$attribute:meta])* $name:ident
        $(required { $($(#[$required_doc:meta])* $required:ident: $required_type:ty,)+ })?
        optional { $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty,)* }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[non_exhaustive]
        pub struct $name {
            $($($(#[$required_doc])* pub $required: $required_type,)+)?
            $(
                $(#[$optional_doc])*
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$optional_type>,
            )*
            /// The fields that this version does not know or could not read, as they were sent.
            #[serde(flatten)]
            #[cfg_attr(feature = "openapi", schema(ignore))]
            pub extra: serde_json::Map<String, serde_json::Value>,
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                use $crate::model::wire;
                let mut extra = serde_json::Map::deserialize(deserializer)?;
                Ok(Self {
                    $($($required: wire::take_required::<_, D::Error>(&mut extra, stringify!($required))?,)+)?
                    $($optional: wire::take_optional(&mut extra, stringify!($optional)),)*
                    extra,
                })
            }
        }
    };
}

pub(crate) use {wire_enum, wire_object};

/// Removes a field from `object` and parses it. Fails if it is missing or has another type.
pub(crate) fn take_required<T: DeserializeOwned, E: Error>(
    object: &mut Map<String, Value>,
    field: &'static str,
) -> Result<T, E> {
    let value = object.remove(field).ok_or_else(|| E::missing_field(field))?;
    T::deserialize(value).map_err(|error| E::custom(format_args!("{field}: {error}")))
}

/// Parses a field, and removes it from `object` only if that succeeds.
pub(crate) fn take_optional<T: DeserializeOwned>(
    object: &mut Map<String, Value>,
    field: &str,
) -> Option<T> {
    // `stringify!` keeps the prefix of a raw identifier such as `r#type`.
    let name = field.trim_start_matches("r#");
    let value = T::deserialize(object.get(name)?).ok()?;
    object.remove(name);
    Some(value)
}
