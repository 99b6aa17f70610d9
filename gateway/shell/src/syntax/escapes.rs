//! The backslash escapes of `$'…'`, `printf` and `echo -e`.

use std::iter::Peekable;
use std::str::Chars;

pub fn unescape(text: &str) -> String {
    let mut plain = String::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if c != '\\' {
            plain.push(c);
        } else if let Some(c) = number(&mut chars, 8, 3).or_else(|| escaped(&mut chars)) {
            plain.push(c);
        } else {
            plain.push('\\');
        }
    }
    plain
}

fn escaped(chars: &mut Peekable<Chars<'_>>) -> Option<char> {
    match chars.next_if(|c| "abeEfnrtvxuU\\'\"?".contains(*c))? {
        'a' => Some('\x07'),
        'b' => Some('\x08'),
        'e' | 'E' => Some('\x1b'),
        'f' => Some('\x0c'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        'v' => Some('\x0b'),
        'x' => number(chars, 16, 2),
        'u' => number(chars, 16, 4),
        'U' => number(chars, 16, 8),
        itself => Some(itself),
    }
}

/// The character whose code is written in up to `width` digits.
fn number(chars: &mut Peekable<Chars<'_>>, radix: u32, width: usize) -> Option<char> {
    let digits = (0..width).map_while(|_| chars.next_if(|c| c.is_digit(radix))?.to_digit(radix));
    digits.reduce(|code, digit| code * radix + digit).and_then(char::from_u32)
}
