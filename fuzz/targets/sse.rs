//! An event stream reads the same however it is cut, and no event outgrows the limit.

#![no_main]

use toolgate_wire::sse::Decoder;

const LIMIT: usize = 1000;

type Bytes = Vec<u8>;

/// The events, and the last id and the endpoint unless an event was too large.
fn read(stream: &[u8], size: usize) -> (Vec<Bytes>, Option<[Option<Bytes>; 2]>) {
    let (mut decoder, mut events) = (Decoder::new(LIMIT), Vec::new());
    for mut chunk in stream.chunks(size) {
        loop {
            match decoder.next(&mut chunk) {
                Ok(Some(data)) => events.push(data),
                Ok(None) => break,
                Err(_) => return (events, None),
            }
        }
    }
    (events, Some([decoder.last_id, decoder.endpoint]))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((size, stream)) = bytes.split_first() else { return };
    let whole = read(stream, usize::MAX);
    assert_eq!(read(stream, usize::from(*size) + 1), whole);
    assert!(whole.0.iter().all(|data| (1..=LIMIT).contains(&data.len())));
});
