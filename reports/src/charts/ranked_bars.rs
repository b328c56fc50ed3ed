//! Horizontal bars with long labels.

use crate::svg::{INK, Shape, Svg};

const PITCH: f64 = 26.0;
const THICKNESS: f64 = 18.0;
const CHARACTER_WIDTH: f64 = 6.9;
const GAP: f64 = 8.0;

/// Each bar is a label, a value, a colour and the text at its end. A negative one points left.
pub fn ranked_bars(width: f64, label: &str, bars: &[(String, f64, &str, String)]) -> Svg {
    let space = |text: &String| text.chars().count() as f64 * CHARACTER_WIDTH + GAP;
    let left = bars.iter().map(|bar| space(&bar.0)).fold(0.0, f64::max);
    let right = bars.iter().map(|bar| space(&bar.3)).fold(0.0, f64::max);
    let low = bars.iter().map(|bar| bar.1).fold(0.0, f64::min);
    let high = bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
    let scale = (width - left - right) / (high - low).max(1e-9);
    let (zero, height) = (left - low * scale, PITCH * bars.len() as f64);
    let mut svg = Svg::new(width, height, label);
    for (row, (title, value, colour, text)) in bars.iter().enumerate() {
        let top = PITCH * row as f64 + (PITCH - THICKNESS) / 2.0;
        let write =
            |x, anchor, text| Shape::text((x, top + 13.5), anchor, text).set("font-size", 13);
        let end = zero + value * scale;
        svg.add(write(left - GAP, "end", title));
        svg.add(Shape::rect((zero.min(end), top), (end - zero).abs(), THICKNESS).fill(colour));
        svg.add(write(zero.max(end) + GAP, "start", text));
    }
    svg.add(Shape::line([(zero, 0.0), (zero, height)], INK));
    svg
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_share_a_scale_and_a_negative_one_ends_at_zero() {
        let bar = |value| (String::new(), value, "red", String::new());
        let svg = ranked_bars(416.0, "", &[bar(3.0), bar(-1.0)]).to_string();
        assert!(svg.contains(r#"x="108.0" y="4.0" width="300.0""#), "{svg}");
        assert!(svg.contains(r#"x="8.0" y="30.0" width="100.0""#), "{svg}");
    }
}
