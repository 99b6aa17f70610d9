//! Undoes content codings as the bytes arrive, so that an event stream keeps flowing.
//!
//! The work is done in steps that each make a small amount of output, however far the input
//! expands. The reader's limit therefore holds for the decoded size, and bounds the memory too.

use std::io::{self, Write};

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use bytes::{Buf, Bytes};
use flate2::write::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use zstd::stream::raw::Operation;

const STEP_BYTES: usize = 32 << 10;
/// Each coding holds a window of its own in memory.
const MAX_CODINGS: usize = 3;

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
    Compress,
}

impl Coding {
    /// `None` for what is no coding. Some servers name a charset here.
    fn parse(name: &str) -> Option<Self> {
        Some(match &*name.trim().to_ascii_lowercase() {
            "gzip" | "x-gzip" => Self::Gzip,
            "deflate" => Self::Deflate,
            "br" => Self::Brotli,
            "zstd" => Self::Zstd,
            "compress" | "x-compress" => Self::Compress,
            _ => return None,
        })
    }
}

/// A response's codings, in the order in which they are undone.
pub struct Decoding(Vec<Stage>);

struct Stage {
    coding: Coding,
    /// Made when the first byte arrives, as the answer to a HEAD names a coding and has no body.
    decoder: Option<Decoder>,
    input: Bytes,
    /// The last step made output, so the decoder may hold more.
    may_have_output: bool,
}

impl Decoding {
    /// `None` if the body is not encoded.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let lists = headers.get_all(CONTENT_ENCODING).iter().filter_map(|list| list.to_str().ok());
        let codings = lists.flat_map(|list| list.split(',')).filter_map(Coding::parse);
        let stage =
            |coding| Stage { coding, decoder: None, input: Bytes::new(), may_have_output: false };
        let stages = Vec::from_iter(codings.rev().take(MAX_CODINGS + 1).map(stage));
        (!stages.is_empty()).then_some(Self(stages))
    }

    /// Takes the next bytes of the body, once [`Self::step`] has asked for them.
    pub fn feed(&mut self, input: Bytes) {
        if let Some(first) = self.0.first_mut() {
            first.input = input;
        }
    }

    /// Does one step, whose output may be empty. `None` if that needs more input.
    pub fn step(&mut self) -> io::Result<Option<Bytes>> {
        if self.0.len() > MAX_CODINGS {
            return Err(io::Error::other(format!("it has more than {MAX_CODINGS} codings")));
        }
        // The last stage with work goes first, so that output never piles up between two.
        let mut next: Option<&mut Stage> = None;
        for stage in self.0.iter_mut().rev() {
            if stage.may_have_output || !stage.input.is_empty() {
                let output = stage.step()?;
                let Some(next) = next else { return Ok(Some(output)) };
                next.input = output;
                return Ok(Some(Bytes::new()));
            }
            next = Some(stage);
        }
        Ok(None)
    }

    /// Fails if the body has ended before one of its codings did.
    pub fn finish(&mut self) -> io::Result<()> {
        self.0.iter_mut().filter_map(|stage| stage.decoder.as_mut()).try_for_each(Decoder::finish)
    }
}

impl Stage {
    fn step(&mut self) -> io::Result<Bytes> {
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new(self.coding, &self.input)?),
        };
        let (taken, output) = decoder.step(&self.input)?;
        self.input.advance(taken);
        self.may_have_output = !output.is_empty();
        if taken == 0 && output.is_empty() {
            // The coding has ended, and what follows is padding.
            self.input.clear();
        }
        Ok(output.into())
    }
}

type Brotli = BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>;

enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Zlib(ZlibDecoder<Vec<u8>>),
    BareDeflate(DeflateDecoder<Vec<u8>>),
    Brotli { state: Box<Brotli>, has_ended: bool },
    Zstd { state: zstd::stream::raw::Decoder<'static>, has_ended: bool },
}

impl Decoder {
    fn new(coding: Coding, start: &[u8]) -> io::Result<Self> {
        Ok(match coding {
            Coding::Gzip => Self::Gzip(Box::new(MultiGzDecoder::new(Vec::new()))),
            // It should be zlib's format, and some servers leave that wrapping off.
            Coding::Deflate if start.first().is_some_and(|byte| byte & 0xf == 8) => {
                Self::Zlib(ZlibDecoder::new(Vec::new()))
            }
            Coding::Deflate => Self::BareDeflate(DeflateDecoder::new(Vec::new())),
            Coding::Brotli => {
                // The strict decoder refuses an extension whose window can take a gigabyte.
                let heap = StandardAlloc::default;
                let state = Box::new(BrotliState::new_strict(heap(), heap(), heap()));
                Self::Brotli { state, has_ended: false }
            }
            Coding::Zstd => {
                Self::Zstd { state: zstd::stream::raw::Decoder::new()?, has_ended: false }
            }
            Coding::Compress => return Err(io::Error::other("`compress` is not supported")),
        })
    }

    /// Returns how much of `input` it has taken, and what it has made.
    fn step(&mut self, input: &[u8]) -> io::Result<(usize, Vec<u8>)> {
        match self {
            Self::Gzip(decoder) => inflate(&mut **decoder, input, MultiGzDecoder::get_mut),
            Self::Zlib(decoder) => inflate(decoder, input, ZlibDecoder::get_mut),
            Self::BareDeflate(decoder) => inflate(decoder, input, DeflateDecoder::get_mut),
            Self::Brotli { has_ended: true, .. } => Ok((0, Vec::new())),
            Self::Brotli { state, has_ended } => {
                let mut output = vec![0; STEP_BYTES];
                let mut taken = 0;
                let mut made = 0;
                let result = BrotliDecompressStream(
                    &mut input.len(),
                    &mut taken,
                    input,
                    &mut output.len(),
                    &mut made,
                    &mut output,
                    &mut 0,
                    state,
                );
                if matches!(result, BrotliResult::ResultFailure) {
                    return Err(io::Error::other("corrupt brotli stream"));
                }
                *has_ended = matches!(result, BrotliResult::ResultSuccess);
                output.truncate(made);
                Ok((taken, output))
            }
            Self::Zstd { has_ended: true, .. } if input.is_empty() => Ok((0, Vec::new())),
            Self::Zstd { state, has_ended } => {
                let mut output = vec![0; STEP_BYTES];
                let status = state.run_on_buffers(input, &mut output)?;
                *has_ended = status.remaining == 0;
                output.truncate(status.bytes_written);
                Ok((status.bytes_read, output))
            }
        }
    }

    fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Gzip(decoder) => decoder.try_finish(),
            Self::Zlib(decoder) => decoder.try_finish(),
            Self::BareDeflate(decoder) => decoder.try_finish(),
            Self::Brotli { has_ended: true, .. } | Self::Zstd { has_ended: true, .. } => Ok(()),
            Self::Brotli { .. } | Self::Zstd { .. } => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

/// One write to a decoder of flate2 fills at most one small buffer.
fn inflate<D: Write>(
    decoder: &mut D,
    input: &[u8],
    output: fn(&mut D) -> &mut Vec<u8>,
) -> io::Result<(usize, Vec<u8>)> {
    if input.is_empty() {
        return Ok((0, Vec::new()));
    }
    let taken = decoder.write(input)?;
    decoder.flush()?;
    Ok((taken, std::mem::take(output(decoder))))
}
