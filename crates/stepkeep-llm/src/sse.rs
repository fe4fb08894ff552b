//! Server-sent events, from bytes that may be split anywhere.

#[derive(Default)]
pub(crate) struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
    after_carriage_return: bool,
}

impl Events {
    /// The data of each event that these bytes complete.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut events = Vec::new();
        for &byte in bytes {
            match byte {
                b'\n' if self.after_carriage_return => {}
                b'\n' | b'\r' => events.extend(self.end_line()),
                _ => self.line.push(byte),
            }
            self.after_carriage_return = byte == b'\r';
        }
        events
    }

    /// The last event may lack its blank line.
    pub(crate) fn finish(&mut self) -> Option<String> {
        self.end_line().or_else(|| self.end_line())
    }

    /// The bytes held for an event that is not yet whole.
    pub(crate) fn held(&self) -> usize {
        self.line.len() + self.data.len()
    }

    fn end_line(&mut self) -> Option<String> {
        let line = std::mem::take(&mut self.line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend(data.iter().chain(b"\n"));
        }
        if !line.is_empty() {
            return None;
        }
        let data = std::mem::take(&mut self.data);
        let data = String::from_utf8_lossy(data.trim_ascii());
        (!data.is_empty() && !data.starts_with(':')).then(|| data.into_owned())
    }
}
