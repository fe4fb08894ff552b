//! The types of image that every provider takes.

use std::io::Cursor;

use image::{ImageError, ImageFormat, ImageReader, Limits};

use crate::Fault;

/// Anthropic refuses more.
pub(crate) const MAX_SIDE: u32 = 8000;

/// Enough for the largest image, at four bytes a pixel.
const MAX_MEMORY: u64 = 300 << 20;

const JPEG_START: [u8; 2] = [0xFF, 0xD8];
const JPEG_SCAN: [u8; 2] = [0xFF, 0xDA];
const JPEG_END: [u8; 2] = [0xFF, 0xD9];

pub(crate) fn media_type(bytes: &[u8]) -> Option<&'static str> {
    format(bytes).map(|format| format.to_mime_type())
}

fn format(bytes: &[u8]) -> Option<ImageFormat> {
    let known = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];
    image::guess_format(bytes).ok().filter(|format| known.contains(format))
}

/// It decodes the whole image, since a header says nothing of damage further on.
pub(crate) fn dimensions(bytes: &[u8]) -> Result<(u32, u32), Fault> {
    let format = format(bytes).ok_or(Fault::UnknownType)?;
    let mut limits = Limits::default();
    limits.max_image_width = Some(MAX_SIDE);
    limits.max_image_height = Some(MAX_SIDE);
    limits.max_alloc = Some(MAX_MEMORY);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    match reader.decode() {
        Ok(_) if format == ImageFormat::Jpeg && is_cut_jpeg(bytes) => Err(Fault::Damaged("its end is missing".into())),
        Ok(image) => Ok((image.width(), image.height())),
        Err(ImageError::Limits(_)) => Err(Fault::TooManyPixels),
        Err(error) => Err(Fault::Damaged(stepkeep_core::json::excerpt(&error.to_string(), 200))),
    }
}

/// The decoder paints what is missing grey, and reports no error. Phones put other data after the end marker, so that
/// may be anywhere after the first scan.
fn is_cut_jpeg(bytes: &[u8]) -> bool {
    let mut pairs = after_jpeg_metadata(bytes).windows(2).skip_while(|pair| *pair != JPEG_SCAN);
    !pairs.any(|pair| pair == JPEG_END)
}

/// Skips the segments that come before the first scan. They may hold a thumbnail, with a scan and an end of its own.
fn after_jpeg_metadata(bytes: &[u8]) -> &[u8] {
    let mut rest = bytes.strip_prefix(&JPEG_START).unwrap_or(bytes);
    // These markers are followed by their segment's length, which counts its own two bytes.
    while let [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] = *rest {
        let length = usize::from(u16::from_be_bytes([high, low]));
        rest = rest.get(2 + length..).unwrap_or_default();
    }
    rest
}

#[cfg(test)]
mod tests {
    use image::RgbImage;

    use super::*;

    fn jpeg(side: u32) -> Vec<u8> {
        let image = RgbImage::from_fn(side, side, |x, y| [(x * y) as u8, (x * 37) as u8, (y * 91) as u8].into());
        let mut bytes = Cursor::new(Vec::new());
        image.write_to(&mut bytes, ImageFormat::Jpeg).unwrap();
        bytes.into_inner()
    }

    #[test]
    fn the_end_of_a_thumbnail_is_not_taken_for_the_end_of_its_jpeg() {
        let exif = [b"Exif\0\0".as_slice(), &jpeg(8)].concat();
        let length = (exif.len() as u16 + 2).to_be_bytes();
        let whole = [JPEG_START.as_slice(), &[0xFF, 0xE1], &length, &exif, &jpeg(64)[2..]].concat();
        assert!(!is_cut_jpeg(&whole));
        assert!(!is_cut_jpeg(&[whole.as_slice(), b"a video"].concat()));
        assert!(is_cut_jpeg(&whole[..whole.len() - 20]));
    }
}
