//! Keeps a call's path values from making the path of another operation.
//!
//! A server gives a request to the most specific path that matches it. So `admin/keys` as the value
//! of `/{+scope}` would run `/admin/keys`, while policy has judged the tool of `/{+scope}`. A path
//! is more specific if it has all the text that the call's own template has, and more of it, or
//! fewer variables that span segments.
//!
//! Paths are compared as a lenient server reads them: decoded, in any letter case, and without
//! doubled or final slashes. An encoded slash stays within its segment.

use std::cmp::Reverse;
use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use url::{Origin, Url};

use super::ArgumentError;
use super::path::Expansion;
use super::template::{self, Extent, TemplatePart};
use crate::plan::{ArgumentLocation, RequestPlan};

/// Stands for `%2F` in a decoded path.
const ENCODED_SLASH: u8 = 0;

/// All the operations of a description, whether or not they are tools.
#[derive(Default)]
pub struct Routes {
    all: Vec<Route>,
    /// Indexes into `all`.
    by_tool: HashMap<String, usize>,
}

struct Route {
    described: DescribedRoute,
    origin: Origin,
    pattern: Pattern,
}

pub struct DescribedRoute {
    /// `None` if the operation is filtered out or skipped.
    pub tool: Option<String>,
    /// `None` for a path whose operations cannot be read, which may have any.
    pub method: Option<String>,
    pub template: String,
    /// The variables whose parameters say that they span segments.
    pub spanning: Vec<String>,
    /// The variables that have an `enum`, with its values.
    pub choices: HashMap<String, Vec<String>>,
}

impl Routes {
    pub fn add(&mut self, base: &Url, described: DescribedRoute) {
        let spans = |name: &str| described.spanning.iter().any(|known| known == name);
        let pattern = Pattern::new(base, &described.template, spans, &described.choices);
        if let Some(tool) = &described.tool {
            self.by_tool.insert(tool.clone(), self.all.len());
        }
        self.all.push(Route { described, origin: base.origin(), pattern });
    }

    /// Lets the values of `plan` span segments where their parameters say so. Those extensions are
    /// not pinned, so they count only while the tool still has the pinned path.
    pub fn mark_spanning(&self, tool: &str, plan: &mut RequestPlan) {
        let route = self.by_tool.get(tool).and_then(|index| self.all.get(*index));
        let Some(Route { described, .. }) = route else { return };
        if without_query(&described.template) != without_query(&plan.path) {
            return;
        }
        for (argument, slot) in &mut plan.arguments {
            slot.allow_reserved |= slot.place == ArgumentLocation::Path
                && described.spanning.contains(slot.name.as_ref().unwrap_or(argument));
        }
    }

    /// Refuses the `path` that `plan` has expanded to, if that belongs to another operation.
    pub(super) fn check(
        &self,
        plan: &RequestPlan,
        base: &Url,
        path: &Expansion,
    ) -> Result<(), ArgumentError> {
        if path.values.is_empty() {
            return Ok(());
        }
        let spans = |name: &str| {
            plan.arguments.iter().any(|(argument, slot)| {
                slot.place == ArgumentLocation::Path
                    && slot.allow_reserved
                    && slot.name.as_ref().unwrap_or(argument) == name
            })
        };
        let own = Pattern::new(base, &plan.path, spans, &HashMap::new()).specificity;
        let origin = base.origin();
        let path = SentPath::new(base, path);
        let rivals = self.all.iter().filter(|route| {
            route.pattern.specificity > own
                && route.described.method.as_ref().is_none_or(|method| *method == plan.method)
                && route.origin == origin
                && route.pattern.matches(&path)
        });
        let Some(rival) = rivals.max_by_key(|route| route.pattern.specificity) else {
            return Ok(());
        };
        Err(match &rival.described.tool {
            Some(tool) => ArgumentError::OtherTool(tool.clone()),
            None => ArgumentError::OtherOperation,
        })
    }
}

/// A request's whole path, as it is compared.
struct SentPath {
    bytes: Vec<u8>,
    /// For each byte, whether an argument has chosen it.
    is_chosen: Vec<bool>,
}

impl SentPath {
    fn new(base: &Url, Expansion { text, values }: &Expansion) -> Self {
        let mut marked = Vec::new();
        let mut add = |part: Option<&str>, is_chosen| {
            marked.extend(decoded(part.unwrap_or_default()).into_iter().map(|b| (b, is_chosen)));
        };
        add(Some(base.path()), false);
        let mut end = 0;
        for value in values {
            add(text.get(end..value.start), false);
            add(text.get(value.clone()), true);
            end = value.end;
        }
        add(text.get(end..), false);
        marked.dedup_by(|later, first| later.0 == b'/' && first.0 == b'/');
        marked.pop_if(|last| last.0 == b'/');
        let (bytes, is_chosen) = marked.into_iter().unzip();
        Self { bytes, is_chosen }
    }
}

/// The paths that a template stands for.
struct Pattern {
    steps: Vec<Step>,
    specificity: Specificity,
}

enum Step {
    Text(Vec<u8>),
    OneOf(Vec<Vec<u8>>),
    Variable { spans: bool },
}

/// The greater is the more specific.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Specificity {
    /// Without slashes.
    text_bytes: usize,
    spanning: Reverse<usize>,
    slashes: usize,
}

impl Pattern {
    fn new(
        base: &Url,
        template: &str,
        spans: impl Fn(&str) -> bool,
        choices: &HashMap<String, Vec<String>>,
    ) -> Self {
        let whole = format!("{}{}", base.path(), without_query(template));
        let mut pattern = Self { steps: Vec::new(), specificity: Specificity::default() };
        for part in template::parts(whole.trim_end_matches('/')) {
            match part {
                TemplatePart::Text(text) => pattern.add_text(text),
                TemplatePart::Variable(_, Extent::Pattern(form)) => {
                    for (index, segment) in form.split('/').enumerate() {
                        pattern.add_text(if index == 0 { "" } else { "/" });
                        match segment {
                            "*" | "**" => pattern.add_variable(segment == "**"),
                            text => pattern.add_text(text),
                        }
                    }
                }
                // Only its `enum` tells the suffix in `{ref}.{format}` from the end of `v1.2`.
                TemplatePart::Variable(name, extent) => match choices.get(name) {
                    Some(all) if !pattern.is_at_segment_start() => {
                        pattern.steps.push(Step::OneOf(all.iter().map(|c| decoded(c)).collect()));
                    }
                    _ => pattern.add_variable(extent == Extent::Segments || spans(name)),
                },
            }
        }
        pattern
    }

    fn is_at_segment_start(&self) -> bool {
        matches!(self.steps.last(), Some(Step::Text(text)) if text.ends_with(b"/"))
    }

    fn add_text(&mut self, text: &str) {
        for byte in decoded(text) {
            match byte {
                b'/' if self.is_at_segment_start() => continue,
                b'/' => self.specificity.slashes += 1,
                _ => self.specificity.text_bytes += 1,
            }
            match self.steps.last_mut() {
                Some(Step::Text(text)) => text.push(byte),
                _ => self.steps.push(Step::Text(vec![byte])),
            }
        }
    }

    fn add_variable(&mut self, spans: bool) {
        self.specificity.spanning.0 += usize::from(spans);
        self.steps.push(Step::Variable { spans });
    }

    /// Whether it matches `path` with no variable standing for the text of that path's template.
    fn matches(&self, path: &SentPath) -> bool {
        // Most routes fail here, before anything is allocated.
        if matches!(self.steps.first(), Some(Step::Text(text)) if !path.bytes.starts_with(text))
            || matches!(self.steps.last(), Some(Step::Text(text)) if !path.bytes.ends_with(text))
        {
            return false;
        }
        let mut ends = vec![0];
        for step in &self.steps {
            ends = step.ends(path, &ends);
        }
        ends.last() == Some(&path.bytes.len())
    }
}

impl Step {
    /// The offsets in `path` where it can end, if it begins at one of `starts`. Both are ascending.
    fn ends(&self, path: &SentPath, starts: &[usize]) -> Vec<usize> {
        let after = |start: usize, text: &[u8]| {
            path.bytes.get(start..)?.starts_with(text).then_some(start + text.len())
        };
        let mut ends = Vec::new();
        match self {
            Self::Text(text) => ends.extend(starts.iter().filter_map(|start| after(*start, text))),
            Self::OneOf(all) => {
                for text in all {
                    ends.extend(starts.iter().filter_map(|start| after(*start, text)));
                }
                ends.sort_unstable();
                ends.dedup();
            }
            Self::Variable { spans } => {
                let takes = |at: &usize| match path.bytes.get(*at) {
                    Some(b'/') => *spans,
                    _ => path.is_chosen.get(*at) == Some(&true),
                };
                for start in starts {
                    // A start within the last run would only find that run's ends again.
                    if ends.last().is_none_or(|last| last < start) {
                        ends.extend((*start..).take_while(takes).map(|at| at + 1));
                    }
                }
            }
        }
        ends
    }
}

fn without_query(template: &str) -> &str {
    template.split('?').next().unwrap_or_default()
}

/// A part of a path, decoded and in lower case.
fn decoded(text: &str) -> Vec<u8> {
    let segment = |text| {
        let lenient =
            |byte: u8| if byte == b'/' { ENCODED_SLASH } else { byte.to_ascii_lowercase() };
        Vec::from_iter(percent_decode_str(text).map(lenient))
    };
    Vec::from_iter(text.split('/').map(segment)).join(&b'/')
}
