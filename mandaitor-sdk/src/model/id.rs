//! A type for each id that appears next to another in a function's parameters, so that the two
//! cannot be swapped. Each dereferences to `str`, and so also fits a function that takes one id as
//! `&str`.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// Wraps `id`. Ids are opaque, so nothing is checked.
            pub fn new(id: impl Into<String>) -> Self {
                Self(id.into())
            }

            /// Returns the id as a string.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl From<&$name> for String {
            fn from(id: &$name) -> Self {
                id.0.clone()
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, other: &str) -> bool {
                self.0 == other
            }
        }

        impl PartialEq<String> for $name {
            fn eq(&self, other: &String) -> bool {
                self.0 == *other
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id_type! {
    /// The id by which a tenant's administrators read and change an agent. It differs from the
    /// [`AgentDid`].
    AgentId
}

id_type! {
    /// An agent's decentralized identifier (DID), by which mandates and receipts name the agent.
    AgentDid
}

id_type! {
    /// The id of an agent's registered key. The agent sends it as `kid` when it signs in.
    KeyId
}

id_type! {
    /// The id of a mandate.
    MandateId
}

id_type! {
    /// The id of a connector to a target system.
    ConnectorId
}
