//! Splits text as `str::split_whitespace` does, 64 bytes at a time.
//!
//! A loop over characters mispredicts a branch at the end of every word. Here a block's white space
//! becomes the bits of one number, and the words lie between the bits that differ from the one before.

/// Calls `found` with each word of `text`.
#[inline(always)]
pub fn each<'a>(text: &'a str, mut found: impl FnMut(&'a str)) {
    let mut at = 0;
    while at < text.len() {
        let end = text.floor_char_boundary(at + 64);
        let mut spaces = white_space(&text[at..end]);
        if end == text.len() {
            spaces |= u64::MAX.unbounded_shl((end - at) as u32);
        }
        let after_space = spaces << 1 | 1;
        let (mut starts, mut stops) = (!spaces & after_space, spaces & !after_space);
        while stops != 0 {
            found(&text[at + starts.trailing_zeros() as usize..at + stops.trailing_zeros() as usize]);
            (starts, stops) = (starts & (starts - 1), stops & (stops - 1));
        }
        // The next block starts with the word that this one cuts, unless that fills a block.
        at = match starts.trailing_zeros() as usize {
            0 => {
                let stop = text[end..].find(char::is_whitespace).map_or(text.len(), |len| end + len);
                found(&text[at..stop]);
                stop
            }
            start => end.min(at + start),
        };
    }
}

/// A bit for each byte of white space in up to 64 bytes.
#[inline(always)]
fn white_space(block: &str) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    const TOPS: u64 = ONES << 7;
    let mut padded = [0; 64];
    let bytes = block.as_bytes().first_chunk().unwrap_or_else(|| {
        padded[..block.len()].copy_from_slice(block.as_bytes());
        &padded
    });
    let (mut spaces, mut all) = (0, 0);
    for (index, &eight) in bytes.as_chunks().0.iter().enumerate() {
        let eight = u64::from_le_bytes(eight);
        let at_least = |byte: u64| eight.wrapping_add((128 - byte) * ONES);
        let tops = (at_least(9) ^ at_least(14) ^ at_least(32) ^ at_least(33)) & TOPS;
        // The product gathers the top bit of each byte in the highest byte.
        spaces |= (tops.wrapping_mul(0x0002_0408_1020_4081) >> 56) << (8 * index);
        all |= eight;
    }
    if all & TOPS == 0 {
        return spaces;
    }
    let spaces = block.char_indices().filter(|(_, c)| c.is_whitespace());
    spaces.fold(0, |spaces, (at, c)| spaces | ((1 << c.len_utf8()) - 1) << at)
}
