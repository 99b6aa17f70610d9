//! The comparison as an SVG that reads on a light page and on a dark one.

const LEFT: f64 = 270.0;
const ROW: usize = 26;
/// A longer bar is cut, so that the short ones can be told apart.
const MOST: f64 = 10.0;
const WIDTH_OF_ONE: f64 = 40.0;

/// Each is a label, and how many times nginx's CPU it takes.
pub fn bars(rows: &[(&str, f64)]) -> String {
    let height = (rows.len() + 2) * ROW;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 780 {height}' width='780' font-family='sans-serif' font-size='13' fill='#768390'>\n\
         <text x='{LEFT}' y='20' font-weight='bold'>CPU for a call, as a multiple of a blind nginx hop</text>\n"
    );
    for (index, (label, ratio)) in rows.iter().filter(|(_, ratio)| ratio.is_finite()).enumerate() {
        let (y, width) = ((index + 1) * ROW + 12, ratio.min(MOST) * WIDTH_OF_ONE);
        let (colour, cut) = (
            if label.starts_with("toolgate") { "#3b82f6" } else { "#9aa4af" },
            if *ratio > MOST { " (cut)" } else { "" },
        );
        let (label, line) = (label.replace('&', "&amp;").replace('<', "&lt;"), y + 13);
        svg += &format!(
            "<text x='{}' y='{line}' text-anchor='end'>{label}</text><rect x='{LEFT}' y='{y}' width='{width:.0}' height='17' rx='2' fill='{colour}'/>\
             <text x='{:.0}' y='{line}'>{ratio:.1}×{cut}</text>\n",
            LEFT - 10.0,
            LEFT + width + 8.0
        );
    }
    svg + "</svg>\n"
}
