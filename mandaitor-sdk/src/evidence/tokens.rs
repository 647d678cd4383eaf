//! Matches the list of tokens with the tokens that the events carry. The list is an export's
//! `proofs.jsonl` or a pack's `proof_tokens`, and has both receipts and Proofs-of-Mandate.

use std::collections::HashMap;

use super::finding_log::Location;
use crate::digest::Hash;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TokenType {
    Receipt,
    Proof,
}

/// The known tokens, by their hashes.
#[derive(Debug, Default)]
pub(crate) struct TokenIndex {
    /// For each token in an event, the location of that event.
    carried: HashMap<Hash, Location>,
    /// For each token in the list, its type.
    listed: HashMap<Hash, TokenType>,
}

impl TokenIndex {
    pub fn add_carried(&mut self, hash: Hash, event: Location) {
        self.carried.insert(hash, event);
    }

    pub fn add_listed(&mut self, hash: Hash, token_type: TokenType) {
        self.listed.insert(hash, token_type);
    }

    /// Returns the location of the event that carries the token.
    pub fn carrier_of(&self, hash: &Hash) -> Option<Location> {
        self.carried.get(hash).copied()
    }

    /// Returns the token's type, or `None` if the list of tokens lacks it.
    pub fn type_of(&self, hash: &Hash) -> Option<TokenType> {
        self.listed.get(hash).copied()
    }

    pub fn has_a_proof(&self) -> bool {
        self.listed.values().any(|token_type| *token_type == TokenType::Proof)
    }

    /// Stops expecting a token in the list.
    pub fn stop_expecting(&mut self, hash: &Hash) {
        self.carried.remove(hash);
    }

    /// Returns the events whose tokens the list lacks, in the order of the trail.
    pub fn events_without_their_token(&self) -> Vec<Location> {
        let mut events = Vec::new();
        for (hash, event) in &self.carried {
            if !self.listed.contains_key(hash) {
                events.push(*event);
            }
        }
        events.sort_by_key(|event| event.number);
        events
    }
}
