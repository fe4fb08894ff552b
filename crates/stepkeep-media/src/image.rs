//! The types of image that every provider takes.

use std::io::Cursor;

use image::{ImageError, ImageFormat, ImageReader, Limits};

use crate::Fault;

/// Anthropic refuses more.
pub(crate) const MAX_SIDE: u32 = 8000;

/// Enough for the largest image, at four bytes a pixel.
const MAX_MEMORY: u64 = 300 << 20;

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
    (limits.max_image_width, limits.max_image_height) = (Some(MAX_SIDE), Some(MAX_SIDE));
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

/// The decoder paints what is missing grey. Phones put other data after the end, so that may be anywhere after a scan.
fn is_cut_jpeg(bytes: &[u8]) -> bool {
    let mut pairs = bytes.windows(2).skip_while(|pair| *pair != JPEG_SCAN);
    !pairs.any(|pair| pair == JPEG_END)
}
