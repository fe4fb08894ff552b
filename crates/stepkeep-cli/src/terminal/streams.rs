//! The process's standard streams, for the commands that do more than print to them.

use std::io;

/// Returns a function that restores the terminal's present modes. A process that exits in the middle of the line editor
/// would otherwise leave the terminal in raw mode.
pub(crate) fn save_modes() -> impl FnOnce() {
    #[cfg(unix)]
    let modes = rustix::termios::tcgetattr(io::stdin());
    move || {
        #[cfg(unix)]
        let _ =
            modes.map(|modes| rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, &modes));
    }
}

/// Takes standard input and output for a protocol's sole use. From then on, anything else that prints, such as a tool's
/// child process, writes to standard error, and anything else that reads finds no input.
#[cfg(unix)]
pub(crate) fn take_standard_streams() -> io::Result<(tokio::fs::File, tokio::fs::File)> {
    use std::fs::File;
    use std::os::fd::AsFd;

    let (input, output) = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok((File::from(input).into(), File::from(output).into()))
}

#[cfg(not(unix))]
pub(crate) fn take_standard_streams() -> io::Result<(tokio::fs::File, tokio::fs::File)> {
    use std::fs::File;
    use std::os::windows::io::AsHandle;

    let (input, output) =
        (io::stdin().as_handle().try_clone_to_owned()?, io::stdout().as_handle().try_clone_to_owned()?);
    Ok((File::from(input).into(), File::from(output).into()))
}
