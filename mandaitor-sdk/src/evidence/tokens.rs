//! Matching the list of tokens with the tokens that the events carry.

use std::collections::HashMap;

use super::findings::Place;
use crate::digest::Hash;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TokenType {
    Receipt,
    Proof,
}

/// Each token by its hash.
#[derive(Debug, Default)]
pub(crate) struct Tokens {
    /// The event that carries it.
    carried: HashMap<Hash, Place>,
    listed: HashMap<Hash, TokenType>,
}

impl Tokens {
    pub fn add_carried(&mut self, hash: Hash, event: Place) {
        self.carried.insert(hash, event);
    }

    pub fn add_listed(&mut self, hash: Hash, token_type: TokenType) {
        self.listed.insert(hash, token_type);
    }

    pub fn carrier_of(&self, hash: &Hash) -> Option<Place> {
        self.carried.get(hash).copied()
    }

    /// `None` if the list of tokens lacks it.
    pub fn type_of(&self, hash: &Hash) -> Option<TokenType> {
        self.listed.get(hash).copied()
    }

    pub fn has_a_proof(&self) -> bool {
        self.listed.values().any(|token_type| *token_type == TokenType::Proof)
    }

    /// Stops expecting a token in the list, because its execution's verdict covers it.
    pub fn excuse(&mut self, hash: &Hash) {
        self.carried.remove(hash);
    }

    /// The events, in their order, whose tokens the list lacks.
    pub fn events_without_their_token(&self) -> Vec<Place> {
        let missing = self.carried.iter().filter(|(hash, _)| !self.listed.contains_key(*hash));
        let mut events = Vec::from_iter(missing.map(|(_, event)| *event));
        events.sort_by_key(|event| event.number);
        events
    }
}
