//! A packet travels as frames. A full frame is followed by another, if only an empty one.

use bytes::BufMut;

pub const HEADER_BYTES: usize = 4;
pub const MAX_FRAME_BYTES: usize = 0xff_ffff;

/// The sequence number and payload of the first frame, if all of it is there.
pub fn first_frame(bytes: &[u8]) -> Option<(u8, &[u8])> {
    let (&[low, middle, high, sequence], rest) = bytes.split_first_chunk()?;
    Some((sequence, rest.get(..u32::from_le_bytes([low, middle, high, 0]) as usize)?))
}

/// Appends one packet whose payload is `parts`, end to end.
pub fn put_packet(out: &mut Vec<u8>, sequence: &mut u8, parts: &[&[u8]]) {
    let mut left: usize = parts.iter().map(|part| part.len()).sum();
    let mut open_frame = |out: &mut Vec<u8>| {
        let length = left.min(MAX_FRAME_BYTES);
        left -= length;
        out.put_uint_le(length as u64, 3);
        out.push(*sequence);
        *sequence = sequence.wrapping_add(1);
    };
    open_frame(out);
    let mut room = MAX_FRAME_BYTES;
    for mut part in parts.iter().copied() {
        while let Some(filling) = part.split_off(..room) {
            out.extend_from_slice(filling);
            open_frame(out);
            room = MAX_FRAME_BYTES;
        }
        out.extend_from_slice(part);
        room -= part.len();
    }
}
