//! Any bytes, as an answer in each format: every split decodes the same, and the turn can be stored and sent back.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use stepkeep_fuzz::{decode, echo, lengths, mutate};
use stepkeep_llm::{Completion, Dialect, Wire};

const WIRES: [Wire; 5] = [Wire::Chat(Dialect::Common), Wire::Responses, Wire::Anthropic, Wire::Gemini, Wire::Harmony];

fuzz_target!(|data: &[u8]| {
    let (mut length, mut rest, mut chunks) = (lengths(data), data, Vec::new());
    while !rest.is_empty() {
        chunks.extend(rest.split_off(..length().min(rest.len())));
    }
    for wire in WIRES {
        let whole = decode(wire, [data]);
        assert_eq!(decode(wire, chunks.iter().copied()), whole, "{wire:?}");
        let Ok(completion) = whole.0 else { continue };
        let stored = serde_json::to_string(&completion).unwrap();
        assert_eq!(serde_json::from_str::<Completion>(&stored).unwrap(), completion, "{wire:?}");
        assert!(echo(wire, &completion.reply).is_object());
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| { mutate(data, size, max_size, seed) });
