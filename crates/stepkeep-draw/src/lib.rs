//! Pictures of a flow's graph. Names and conditions stay text in each format.

mod layout;
mod picture;
mod svg;
mod text;

pub use picture::Picture;
