//! The two macros that make wire types tolerant of what a newer server sends.

use serde::de::{DeserializeOwned, Error};
use serde_json::{Map, Value};

/// An enum of strings that keeps a value it does not know in `Other`.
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
            /// Every value that this version knows, as on the wire.
            pub const KNOWN: &[&str] = &[$($text),+];

            /// The value as on the wire.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)+
                    Self::Other(text) => text,
                }
            }

            /// Whether this version knows the value.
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

/// An object of which only the `required` fields must be there.
///
/// An `optional` field of another type than expected reads as `None` and stays in `extra`, beside
/// the fields that are not known at all. So a wrong guess at a shape costs a field, not a call.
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

pub(crate) fn take_required<T: DeserializeOwned, E: Error>(
    object: &mut Map<String, Value>,
    field: &'static str,
) -> Result<T, E> {
    let value = object.remove(field).ok_or_else(|| E::missing_field(field))?;
    T::deserialize(value).map_err(|error| E::custom(format_args!("{field}: {error}")))
}

pub(crate) fn take_optional<T: DeserializeOwned>(
    object: &mut Map<String, Value>,
    field: &str,
) -> Option<T> {
    let name = field.trim_start_matches("r#");
    let value = T::deserialize(object.get(name)?).ok()?;
    object.remove(name);
    Some(value)
}
