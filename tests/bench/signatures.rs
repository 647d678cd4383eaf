//! Measures how many RSA signatures this machine can verify when it does nothing else. No verifier
//! of receipts can be faster than that.

use std::time::{Duration, Instant};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair as RsaKeyPair, KeySize};
use aws_lc_rs::signature::*;

use crate::measure::cores;

/// About as long as a receipt's signing input.
const MESSAGE: [u8; 1300] = [b'e'; 1300];

struct SignedMessage {
    key: ParsedPublicKey,
    signature: [u8; 256],
}

impl SignedMessage {
    fn new() -> Self {
        let pair = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
        let mut signature = [0; 256];
        pair.sign(&RSA_PSS_SHA256, &SystemRandom::new(), &MESSAGE, &mut signature).unwrap();
        let key = ParsedPublicKey::new(&RSA_PSS_2048_8192_SHA256, pair.public_key()).unwrap();
        Self { key, signature }
    }

    fn verifications_a_second(&self) -> f64 {
        let start = Instant::now();
        let mut count = 0_u32;
        while start.elapsed() < Duration::from_secs(1) {
            self.key.verify_sig(&MESSAGE, &self.signature).unwrap();
            count += 1;
        }
        f64::from(count) / start.elapsed().as_secs_f64()
    }
}

/// Returns the rate of all cores together. Each has its own key, so that they share no lock.
pub fn verifications_a_second() -> f64 {
    let messages: Vec<_> = (0..cores()).map(|_| SignedMessage::new()).collect();
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for message in &messages {
            threads.push(scope.spawn(|| message.verifications_a_second()));
        }
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}
