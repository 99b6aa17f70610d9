//! Seeded results of every shape, at many budgets.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use toolgate_policy::{Budget, Detector, Redaction, RuleScope};

use crate::{ArtifactPart, ArtifactQuery, Document, Redactor, shorten};

fn words(rng: &mut Rng, most: usize) -> String {
    let pieces = ["word ", "é", "漢字", "😀", "\n", "\"", "\\", "aGVsbG8rLw==", "  ", "\u{1}"];
    (0..rng.usize(0..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

fn value(rng: &mut Rng, depth: usize) -> Value {
    match rng.usize(if depth == 0 { 0..3 } else { 2..6 }) {
        0 => rng.i64(..).into(),
        1 => words(rng, 5).into(),
        2 => words(rng, 200).into(),
        3 => (0..rng.usize(0..30 / depth)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.usize(0..20 / depth))
            .map(|n| (format!("{n}{}", words(rng, 2)), value(rng, depth - 1)))
            .collect(),
    }
}

fn budget(rng: &mut Rng) -> Budget {
    Budget {
        tokens: rng.usize(250..1500),
        bytes: if rng.bool() { usize::MAX } else { rng.usize(1000..5000) },
        ..Budget::default()
    }
}

#[test]
fn what_is_shortened_fits_and_json_stays_json() {
    let mut rng = Rng::with_seed(6);
    for _ in 0..60 {
        let data = json!({ "data": value(&mut rng, 3), "text": words(&mut rng, 2000) });
        let budget = budget(&mut rng);
        let mut result = json!({ "content": [{ "type": "text", "text": data.to_string() }] });
        if rng.bool() {
            result["structuredContent"] = data;
        }
        let short = shorten(
            &Document::new(&result.to_string()),
            &budget,
            Some(&"a1".repeat(16)),
            false,
            &|text| text,
        );
        assert!(Document::new(&short).fits(&budget), "{budget:?} {short}");
        let short: Value = serde_json::from_str(&short).unwrap();
        assert!(
            serde_json::from_str::<Value>(short["content"][1]["text"].as_str().unwrap())
                .unwrap()
                .is_object()
        );
    }
}

#[test]
fn pages_fit_and_add_up_to_exactly_what_was_stored() {
    let mut rng = Rng::with_seed(7);
    for part in [None, Some(ArtifactPart::Result)].repeat(5) {
        let text = words(&mut rng, 3000);
        let budget = budget(&mut rng);
        let stored = json!({ "content": [{ "type": "text", "text": text }] }).to_string();
        let mut read = String::new();
        let expected = if part.is_some() { &stored } else { &text };
        while read.len() < expected.len() {
            let page = ArtifactQuery { part, offset: Some(read.len()), ..ArtifactQuery::default() }
                .answer(&stored, &budget)
                .unwrap();
            assert!(Document::new(&page).fits(&budget));
            read += serde_json::from_str::<Value>(&page).unwrap()["content"][1]["text"]
                .as_str()
                .unwrap();
        }
        assert_eq!(read, *expected);
    }
}

#[test]
fn redaction_leaves_valid_json_and_no_secret_however_it_is_spelt_or_wrapped() {
    let rule = Redaction {
        id: "r".into(),
        scope: RuleScope::default(),
        detectors: Detector::ALL.to_vec(),
        patterns: Vec::new(),
        paths: Vec::new(),
        in_results: true,
        in_arguments: false,
        refuses: false,
    };
    let mut rng = Rng::with_seed(8);
    let rules = [Arc::new(rule)];
    let secrets = [
        format!("npm_{}", "Qq".repeat(18)),
        format!("rk_live_{}", "Qq".repeat(9)),
        "QqQq@QqQq.org".into(),
        format!("eyJ{0}.eyJ{0}.{0}", "Qq".repeat(5)),
    ];
    for _ in 0..500 {
        let secret = format!(
            "{}{} {}",
            [" ", "\n", "\r", "\""][rng.usize(..4)],
            secrets[rng.usize(..4)],
            words(&mut rng, 3)
        );
        let mut json = json!({ "n": 4_111_111_111_111_111_u64, "s": secret }).to_string();
        let wrapping = rng.usize(..3);
        if rng.bool() {
            json = json.replacen('q', r"\u0071", rng.usize(1..4));
        }
        json = (0..wrapping).fold(json, |inner, _| json!([inner]).to_string());
        let redacted = Redactor::new(&rules).json(&json).unwrap();
        let parse = |json: &str| serde_json::from_str::<Value>(json).unwrap();
        let inner =
            (0..wrapping).fold(parse(&redacted), |outer, _| parse(outer[0].as_str().unwrap()));
        assert!(
            !inner["s"].as_str().unwrap().contains('Q') && inner["n"].is_number(),
            "{json} became {redacted}"
        );
    }
}
