pub(crate) mod decide;
pub(crate) mod files;
pub(crate) mod models;
pub(crate) mod read;
pub(crate) mod remove;
pub(crate) mod replay;
pub(crate) mod start;
