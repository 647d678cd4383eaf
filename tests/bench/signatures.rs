//! What the cryptography alone allows on this machine.

use std::time::{Duration, Instant};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair as RsaKeyPair, KeySize};
use aws_lc_rs::signature::*;

use crate::measure::cores;

/// About as long as a receipt's signing input.
const MESSAGE: [u8; 1300] = [b'e'; 1300];

fn rate_on_all_cores<Work: FnMut()>(prepare: impl Fn() -> Work + Sync) -> f64 {
    let on_one_core = || {
        let mut work = prepare();
        let start = Instant::now();
        let mut count = 0_u32;
        while start.elapsed() < Duration::from_secs(1) {
            work();
            count += 1;
        }
        f64::from(count) / start.elapsed().as_secs_f64()
    };
    std::thread::scope(|threads| {
        (0..cores())
            .map(|_| threads.spawn(on_one_core))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|it| it.join().unwrap())
            .sum()
    })
}

struct Rsa {
    pair: RsaKeyPair,
    public: ParsedPublicKey,
    signature: [u8; 256],
}

impl Rsa {
    fn all() -> std::sync::Mutex<Vec<Self>> {
        let one = |_| {
            let pair = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
            let mut rsa = Self {
                public: ParsedPublicKey::new(&RSA_PSS_2048_8192_SHA256, pair.public_key()).unwrap(),
                pair,
                signature: [0; 256],
            };
            rsa.sign();
            rsa
        };
        (0..cores()).map(one).collect::<Vec<_>>().into()
    }

    fn sign(&mut self) {
        self.pair
            .sign(&RSA_PSS_SHA256, &SystemRandom::new(), &MESSAGE, &mut self.signature)
            .unwrap();
    }

    fn verify(&self) {
        self.public.verify_sig(&MESSAGE, &self.signature).unwrap();
    }
}

pub fn verifications_a_second() -> f64 {
    let keys = Rsa::all();
    rate_on_all_cores(|| {
        let rsa = keys.lock().unwrap().pop().unwrap();
        move || rsa.verify()
    })
}

/// An execution takes two DPoP proofs, made and checked; a Proof-of-Mandate; and a receipt, made
/// and checked.
pub fn executions_a_second() -> f64 {
    let keys = Rsa::all();
    rate_on_all_cores(|| {
        let mut rsa = keys.lock().unwrap().pop().unwrap();
        let prover = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let checker = ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, prover.public_key()).unwrap();
        move || {
            for _ in 0..2 {
                checker
                    .verify_sig(
                        &MESSAGE[..500],
                        prover.sign(&SystemRandom::new(), &MESSAGE[..500]).unwrap().as_ref(),
                    )
                    .unwrap();
                rsa.sign();
            }
            rsa.verify();
        }
    })
}
