//! BM25 over the names, descriptions and parameters of one view's tools.

use std::fmt;
use std::sync::Arc;

use bm25::{Embedder, EmbedderBuilder, Scorer, Tokenizer};
use rust_stemmers::{Algorithm, Stemmer};
use serde_json::Value;
use toolgate_wire::Era;
use toolgate_wire::text::excerpt;

use crate::Tool;

/// How many times the words of each part count. A parameter's count once.
const NAME_WEIGHT: usize = 3;
const DESCRIPTION_WEIGHT: usize = 2;
const MAX_PART_BYTES: usize = 4096;
const STOP_WORDS: [&str; 24] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "for", "from", "i", "in", "is", "it", "me",
    "my", "of", "on", "or", "that", "the", "this", "to", "with",
];

pub struct Index {
    embedder: Embedder<u64, WordTokenizer>,
    scorer: Scorer<usize, u64>,
}

impl Index {
    pub fn new(tools: &[Arc<Tool>]) -> Self {
        let documents: Vec<_> = tools.iter().map(|tool| document(tool)).collect();
        let corpus: Vec<_> = documents.iter().map(String::as_str).collect();
        let embedder =
            EmbedderBuilder::with_tokenizer_and_fit_to_corpus(WordTokenizer, &corpus).build();
        let mut scorer = Scorer::new();
        for (index, text) in corpus.iter().enumerate() {
            scorer.upsert(&index, embedder.embed(text));
        }
        Self { embedder, scorer }
    }

    /// The indexes of the tools that match at all. Ties keep the tools' own order.
    pub fn rank(&self, query: &str) -> Vec<usize> {
        let mut matches = self.scorer.matches(&self.embedder.embed(query));
        matches.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.id.cmp(&b.id)));
        matches.into_iter().map(|found| found.id).collect()
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Index(..)")
    }
}

/// The text that is indexed for a tool. It comes from the listed definition, so that what the
/// operator has replaced cannot be found.
fn document(tool: &Tool) -> String {
    let listed: Value = serde_json::from_str(tool.json(Era::Modern)).unwrap_or_default();
    let text = |value: &Value, key: &str| {
        value.get(key).and_then(Value::as_str).unwrap_or_default().to_owned()
    };
    let properties =
        listed.pointer("/inputSchema/properties").and_then(Value::as_object).into_iter().flatten();
    let parameters = properties.map(|(name, schema)| {
        format!(
            "{name} {} {} ",
            text(schema, "description"),
            schema.get("enum").map(Value::to_string).unwrap_or_default()
        )
    });
    let parts = [
        (format!("{} {}", tool.policy.tool.namespace, tool.bare_name), NAME_WEIGHT),
        (
            format!("{} {}", text(&listed, "title"), text(&listed, "description")),
            DESCRIPTION_WEIGHT,
        ),
        (parameters.collect(), 1),
    ];
    parts
        .iter()
        .map(|(part, weight)| format!("{} ", excerpt(part, MAX_PART_BYTES)).repeat(*weight))
        .collect()
}

/// Splits at punctuation and within camelCase, drops stop words, and stems the rest.
struct WordTokenizer;

impl Tokenizer for WordTokenizer {
    fn tokenize(&self, text: &str) -> Vec<String> {
        let mut spaced = String::with_capacity(text.len());
        let mut previous = ' ';
        for c in text.chars() {
            // Chinese and Japanese have no spaces, so each of their characters is a word.
            let is_own_word = |c: char| matches!(c, '\u{3040}'..='\u{9fff}');
            if (previous.is_lowercase() && c.is_uppercase())
                || is_own_word(previous)
                || is_own_word(c)
            {
                spaced.push(' ');
            }
            spaced.extend(c.to_lowercase());
            previous = c;
        }
        let stemmer = Stemmer::create(Algorithm::English);
        let words = spaced
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty() && !STOP_WORDS.contains(word));
        words.map(|word| stemmer.stem(word).into_owned()).collect()
    }
}
