//! Shell patterns: `*`, `?` and `[…]`.

/// A longer pattern is not matched against anything.
const MAX_PATTERN_BYTES: usize = 256;

enum Token {
    Literal(char),
    Any,
    Star,
    Set { is_negated: bool, ranges: Vec<(char, char)> },
}

/// A pattern for one name, in which a backslash quotes the next character.
pub struct Pattern(Vec<Token>);

impl Pattern {
    /// `None` if `text` has no wildcard, or is too long.
    pub fn with_wildcards(text: &str) -> Option<Self> {
        Self::new(text).filter(|pattern| pattern.literal_count() < pattern.0.len())
    }

    pub(crate) fn new(text: &str) -> Option<Self> {
        if text.len() > MAX_PATTERN_BYTES {
            return None;
        }
        let mut tokens = Vec::new();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            tokens.push(match c {
                '*' => Token::Star,
                '?' => Token::Any,
                '\\' => Token::Literal(chars.next().unwrap_or(c)),
                '[' => set(chars.as_str()).map_or(Token::Literal(c), |(set, rest)| {
                    chars = rest.chars();
                    set
                }),
                _ => Token::Literal(c),
            });
        }
        Some(Self(tokens))
    }

    /// How many of its characters stand for themselves.
    pub fn literal_count(&self) -> usize {
        self.0.iter().filter(|token| matches!(token, Token::Literal(_))).count()
    }

    /// As in a shell, only a dot matches the dot that begins a name.
    pub fn matches_file(&self, name: &str) -> bool {
        let is_hidden = name.starts_with('.');
        (!is_hidden || matches!(self.0.first(), Some(Token::Literal('.')))) && self.matches(name)
    }

    pub fn matches(&self, text: &str) -> bool {
        let mut tokens = self.0.iter();
        let mut chars = text.chars();
        // Only the last `*` ever needs to take more, which keeps the time polynomial.
        let mut last_star = None;
        loop {
            let token = tokens.next();
            if matches!(token, Some(Token::Star)) {
                last_star = Some((tokens.clone(), chars.clone()));
                continue;
            }
            match (token, chars.next()) {
                (None, None) => return true,
                (Some(token), Some(c)) if token.accepts(c) => continue,
                _ => {}
            }
            let Some((after_star, untaken)) = &mut last_star else { return false };
            if untaken.next().is_none() {
                return false;
            }
            tokens = after_star.clone();
            chars = untaken.clone();
        }
    }
}

impl Token {
    fn accepts(&self, c: char) -> bool {
        match self {
            Self::Literal(literal) => *literal == c,
            Self::Any | Self::Star => true,
            Self::Set { is_negated, ranges } => {
                ranges.iter().any(|(first, last)| (*first..=*last).contains(&c)) != *is_negated
            }
        }
    }
}

/// The set whose `[` comes before `text`, and what follows it.
fn set(text: &str) -> Option<(Token, &str)> {
    let negated = text.strip_prefix(['!', '^']);
    let mut chars = negated.unwrap_or(text).chars();
    let mut ranges = Vec::new();
    loop {
        let mut first = chars.next()?;
        if first == ']' && !ranges.is_empty() {
            return Some((Token::Set { is_negated: negated.is_some(), ranges }, chars.as_str()));
        }
        if first == '['
            && let Some((class, rest)) =
                chars.as_str().strip_prefix(':').and_then(|rest| rest.split_once(":]"))
        {
            ranges.extend_from_slice(match class {
                "digit" => &[('0', '9')],
                "lower" => &[('a', 'z')],
                "upper" => &[('A', 'Z')],
                "alpha" => &[('a', 'z'), ('A', 'Z')],
                "alnum" => &[('a', 'z'), ('A', 'Z'), ('0', '9')],
                "space" | "blank" => &[('\t', '\r'), (' ', ' ')],
                _ => &[('!', '~')],
            });
            chars = rest.chars();
            continue;
        }
        if first == '\\' {
            first = chars.next()?;
        }
        let is_range = chars.as_str().starts_with('-') && !chars.as_str().starts_with("-]");
        ranges.push((first, if is_range { chars.nth(1)? } else { first }));
    }
}

/// Appends `text` to `pattern` so that it matches only itself.
pub(crate) fn push_literal(pattern: &mut String, text: &str) {
    for c in text.chars() {
        if matches!(c, '*' | '?' | '[' | ']' | '\\') {
            pattern.push('\\');
        }
        pattern.push(c);
    }
}
